//! Each service's request body. What agents and users wrote stays text: it pings nobody and is no markup.

use ekiden_schemas::{
    config::{Notify, NotifyEvent, NotifyKind},
    event::Announcement,
};
use serde_json::{Value, json};

/// The most characters shown of the title, and of the detail. Even fully escaped, the two fit each service's limit.
const MAX_CHARS: usize = 300;
/// Discord's flag that turns link previews off.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub(super) fn body(target: &Notify, announcement: &Announcement) -> Value {
    let Announcement { board, title, detail, next_step, .. } = announcement;
    let state = match announcement.event {
        NotifyEvent::Blocked => "Blocked",
        NotifyEvent::ReviewRequested => "Ready for your review",
        NotifyEvent::ApprovalRequested => "Waiting for your approval",
        NotifyEvent::Completed => "Done",
        NotifyEvent::Budget => "Budget",
        NotifyEvent::ProfileHeld => "An agent cannot work",
        NotifyEvent::LoopBraked => "Agents stopped waking each other",
    };
    let place = announcement.task_id.map_or_else(|| board.to_string(), |card| format!("{board} {card}"));
    let lines: Vec<_> = [title, detail].into_iter().flatten().map(|text| one_line(text)).collect();
    let words = lines.join("\n");
    let next =
        |before, after| next_step.as_ref().map(|step| format!("\nNext: {before}{step}{after}")).unwrap_or_default();

    match target.kind {
        NotifyKind::Discord => {
            // A code block has no escapes, so a zero-width space keeps backticks from closing it.
            let words = words.replace('`', "`\u{200b}");
            let content = format!("**{state}** `{place}`\n```\n{words}\n```{}", next("`", "`"));
            json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
        }
        NotifyKind::Slack => {
            let text = escape_html(&format!("{state}: {place}\n{words}{}", next("", "")));
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        }
        // Telegram finds mentions and commands even in plain text, but not in a `pre`.
        NotifyKind::Telegram => json!({
            "chat_id": target.chat_id,
            "text": format!("<b>{state}</b> <code>{place}</code>\n<pre>{}</pre>{}", escape_html(&words), next("<code>", "</code>")),
            "parse_mode": "HTML",
            "link_preview_options": {"is_disabled": true},
        }),
        NotifyKind::Json => json!(announcement),
    }
}

/// The start of a text on one line, so that it cannot pass for another line of the message.
fn one_line(text: &str) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() || c.is_whitespace() { ' ' } else { c });
    let line: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() { line + "…" } else { line }
}

/// Escapes the three characters that Slack and Telegram's HTML both reserve.
pub(super) fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The text that a service gets for a block with these words as its title and reason.
    fn text(kind: &str, board: &str, words: &str) -> String {
        let target = serde_json::from_value(json!({"kind": kind, "url": ""})).unwrap();
        let announcement = serde_json::from_value(json!({
            "id": 7, "event": "blocked", "board": board, "task_id": "t_0000beef", "title": words, "detail": words,
            "next_step": "ekiden kanban unblock t_0000beef", "created_at": 0,
        }));
        let body = body(&target, &announcement.unwrap());
        body["content"].as_str().or(body["text"].as_str()).unwrap().to_owned()
    }

    #[test]
    fn a_cards_words_stay_text() {
        let words = "```\n<!channel> & </pre>";
        assert_eq!(
            text("discord", "shop", words).replace('\u{200b}', "·"),
            "**Blocked** `shop t_0000beef`\n```\n`·`·`· <!channel> & </pre>\n`·`·`· <!channel> & </pre>\n```\n\
             Next: `ekiden kanban unblock t_0000beef`"
        );
        let escaped = "``` &lt;!channel&gt; &amp; &lt;/pre&gt;";
        assert_eq!(
            text("slack", "shop", words),
            format!("Blocked: shop t_0000beef\n{escaped}\n{escaped}\nNext: ekiden kanban unblock t_0000beef")
        );
        assert!(text("telegram", "shop", words).contains(&format!("\n<pre>{escaped}\n{escaped}</pre>\n")));
    }

    #[test]
    fn the_longest_message_fits_each_services_limit() {
        for (kind, limit) in [("discord", 2000), ("slack", 4000), ("telegram", 4096)] {
            for worst in ["&", "`", "🚀"] {
                let text = text(kind, &"𠀀".repeat(64), &worst.repeat(5000));
                assert!(text.encode_utf16().count() <= limit && text.contains("unblock t_0000beef"), "{kind} {worst}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_words_add_a_line_a_fence_or_a_tag(words in r"([`<>&@*\n\r\u{2028} 한]|```|</pre>){1,12}") {
            let count = |kind, words, mark| text(kind, "shop", words).matches(mark).count();
            for (kind, mark) in [("discord", "```"), ("discord", "\n"), ("slack", "<"), ("telegram", "<")] {
                prop_assert_eq!(count(kind, &words, mark), count(kind, "plain", mark));
            }
        }
    }
}
