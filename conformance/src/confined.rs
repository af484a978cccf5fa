//! A stand-in for Claude Code, so that the sandbox can be tried with no real client.

use crate::World;

/// It starts its command as the real one does, and then reports success.
const CLAUDE: &str = r#"
prefix=$(printf '%s\n' "$@" | sed -n 's/.*"CLAUDE_CODE_SHELL_PREFIX":"\([^"]*\)".*/\1/p')
cat >"$stage/claude.brief"
env >"$stage/claude.env"
"$prefix" "$(cat "$stage/claude.line")" >"$stage/claude.out" 2>&1
if [ -n "$EKIDEN_TASK" ]; then tool=kanban_complete; else tool=delegate_result; fi
"$EKIDEN_BIN" call $tool '{"summary": "ran"}' >&2
echo '{"type": "result", "is_error": false}'
"#;

impl World {
    /// Makes the preset `claude` an agent that runs this shell line, confined.
    pub fn confined_agent(&self, line: &str) {
        let stage = self.root().join("stage");
        self.write(stage.join("claude.line"), line);
        self.program("claude", &format!("stage='{}'{CLAUDE}", stage.display()));
    }

    /// What that agent was last given or printed: its `brief`, its own `env`, or its command's `out`.
    #[track_caller]
    pub fn confined(&self, what: &str) -> String {
        self.read(self.root().join(format!("stage/claude.{what}")))
    }
}
