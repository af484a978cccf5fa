//! Holds a child's summary to the JSON Schema that its parent asked for.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use ekiden_schemas::{Code, text};
use serde_json::Value;

use crate::Result;

/// The schema is part of the child's prompt, and of its run's record.
const MAX_BYTES: usize = 32 << 10;
const MAX_ERRORS: usize = 10;
/// What the schema is called in the validator's messages.
const LOCATION: &str = "ekiden:///output_schema";

pub(super) fn check(schema: &Value) -> Result<()> {
    if schema.to_string().len() > MAX_BYTES {
        return Err(Code::Limit
            .because("`output_schema` is over 32 KiB.")
            .next("Keep to the fields that you will read."));
    }
    compile(schema).map(drop).map_err(|cause| {
        Code::Invalid
            .because(format!("`output_schema` is no JSON Schema that stands alone: {cause}."))
            .next("Correct it.")
    })
}

/// How a summary fails to fit. Its JSON may have a code fence or prose around it.
pub(super) fn errors(schema: &Value, summary: &str) -> Vec<String> {
    let (schemas, index) = match compile(schema) {
        Ok(compiled) => compiled,
        Err(cause) => return vec![cause],
    };
    let value = match serde_json::from_str(summary).or_else(|_| serde_json::from_str(outermost(summary))) {
        Ok(value) => value,
        Err(error) => return vec![format!("It is not JSON: {error}")],
    };
    let mut found = Vec::new();
    if let Err(error) = schemas.validate(&value, index) {
        add_causes(&error, &mut found);
    }
    found
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // The default loader would follow a `$ref` to any file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let describe = |error: CompileError| text::head(&format!("{error:#}").replace('\n', " "), 500).to_string();
    compiler.add_resource(LOCATION, schema.clone()).map_err(describe)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(describe)?;
    Ok((schemas, index))
}

/// From the first bracket that opens to the last of its kind that closes.
fn outermost(text: &str) -> &str {
    let fenced = text.split_once("```").map_or(text, |(_, rest)| rest);
    let Some(start) = fenced.find(['{', '[']) else { return text };
    let rest = &fenced[start..];
    let close = if rest.starts_with('{') { '}' } else { ']' };
    rest.rfind(close).map_or(rest, |end| &rest[..=end])
}

fn add_causes(error: &ValidationError, found: &mut Vec<String>) {
    if error.causes.is_empty() && found.len() < MAX_ERRORS {
        found.push(text::headline(&format!("${}: {}", error.instance_location, error.kind)));
    }
    error.causes.iter().for_each(|cause| add_causes(cause, found));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_in_a_fence_or_in_prose_and_each_error_names_its_place() {
        let schema = json!({"type": "object", "required": ["bees"], "properties": {"bees": {"type": "integer"}}});
        for summary in [r#"{"bees": 2}"#, "See [1]:\n```json\n{\"bees\": 2}\n```", r#"It is {"bees": 2}, I think."#] {
            assert_eq!(errors(&schema, summary), [""; 0]);
        }
        assert_eq!(errors(&schema, r#"{"bees": "two"}"#), ["$/bees: want integer, but got string"]);
        assert!(errors(&schema, "Two bees")[0].starts_with("It is not JSON"));
    }

    #[test]
    fn a_schema_must_be_valid_and_can_refer_to_no_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        for schema in [json!({"type": "bee"}), json!({"$ref": format!("file://{}", file.path().display())})] {
            assert_eq!(check(&schema).unwrap_err().code(), Code::Invalid);
        }
        assert_eq!(errors(&json!({"$ref": "#"}), "{}").len(), 1);
    }
}
