//! `ekiden setup` for a chat: making the bot, and pairing its first user by a code.

use std::{
    io::{self, IsTerminal},
    process::Command,
    time::{Duration, Instant},
};

use ekiden_adapters::chat::bots::{self, Account, Heard, Trouble};
use ekiden_schemas::{
    BoardName, Code,
    chat::Message,
    config::{Chat, ChatId, ChatKind},
    text,
};

use crate::{Result, bridges, commands::console::Console};

const CODE_LASTS: Duration = Duration::from_mins(15);

const TELEGRAM: &str = "\
1. In Telegram, send /newbot to @BotFather, and copy the token.
2. Make a group, and turn on Topics in its settings, so that each card gets one. A private chat with the bot works too.
3. Add the bot to the group as an admin that may manage topics.";

const DISCORD: &str = "\
1. At https://discord.com/developers/applications, make an application.
2. Under Bot, turn on Message Content Intent, reset the token, and copy it.
3. Under OAuth2, make a URL with the scope `bot` and these permissions, and open it to add the bot to your server:
   View Channels, Send Messages, Create Public Threads, Send Messages in Threads, Read Message History.";

const SLACK: &str = r#"1. At https://api.slack.com/apps, make an app from this manifest:
   {"display_information": {"name": "ekiden"}, "features": {"bot_user": {"display_name": "ekiden"}},
    "oauth_config": {"scopes": {"bot": ["chat:write", "channels:history", "groups:history", "im:history"]}},
    "settings": {"socket_mode_enabled": true, "interactivity": {"is_enabled": true},
      "event_subscriptions": {"bot_events": ["message.channels", "message.groups", "message.im"]}}}
2. Install it, and copy the bot token (xoxb-).
3. Under Basic Information, make an app token (xapp-) with the scope connections:write.
4. Invite the bot to the channel."#;

pub(super) fn set_up(console: &mut Console, kind: ChatKind, api_url: Option<String>) -> Result<()> {
    let session = console.session.clone();
    let board = session.board_for_new_chat(kind)?;
    console.out.note(match kind {
        ChatKind::Telegram => TELEGRAM,
        ChatKind::Discord => DISCORD,
        ChatKind::Slack => SLACK,
    });
    let token_env = variable_name(kind, &board, "TOKEN");
    let app_token_env = (kind == ChatKind::Slack).then(|| variable_name(kind, &board, "APP_TOKEN"));
    let token = ask_token(console, &token_env, "bot")?;
    let app_token = app_token_env.as_ref().map(|name| ask_token(console, name, "app")).transpose()?;
    let _lock = bridges::chat::lock_token(&session, &token)?.ok_or_else(|| {
        Code::Conflict.because("A server listens with that token already.").next("Make another bot for this board.")
    })?;
    let chat = Chat {
        kind,
        token_env,
        app_token_env,
        channel: ChatId::Name(String::new()),
        board,
        allowed_users: Vec::new(),
        allowed_bots: Vec::new(),
        require_mention: true,
        api_url,
    };
    let mut account = Account { chat, token: Some(token), app_token, network: session.network()? };
    let message = wait_for_code(console, &account)?;
    account.chat.channel = ChatId::Name(message.channel);
    account.chat.allowed_users = vec![ChatId::Name(message.author.id)];
    // A private chat has nobody else to talk to.
    let channel = account.chat.channel.to_string();
    let is_private = (kind == ChatKind::Telegram && !channel.starts_with('-'))
        || (kind == ChatKind::Slack && channel.starts_with('D'));
    account.chat.require_mention = !is_private;
    session.save_chat(&account)?;
    let name = text::headline(&message.author.name);
    console.out.line(format!("Paired {name} in channel {channel} with the board {}.", account.chat.board));
    console.out.line("The chat works while `ekiden serve` runs. `ekiden service install` keeps it running.");
    Ok(())
}

/// A name of ekiden's own, so that the token of another program's bot is never taken over.
fn variable_name(kind: ChatKind, board: &BoardName, ending: &str) -> String {
    let is_plain = board.as_str().chars().all(|c| c.is_ascii_alphanumeric());
    let board = if is_plain { board.to_string() } else { text::digest(board.as_str())[..8].to_owned() };
    format!("{kind}_{board}_{ending}").to_ascii_uppercase()
}

fn ask_token(console: &mut Console, name: &str, whose: &str) -> Result<String> {
    let token = if let Some(token) = console.session.chat_variable(name)? {
        console.out.note(format!("The {whose} token is taken from {name}."));
        token
    } else {
        console.out.note(format!("Paste the {whose} token:"));
        console.out.flush();
        let echo = |setting| io::stdin().is_terminal().then(|| Command::new("stty").arg(setting).status());
        echo("-echo");
        let line = io::stdin().lines().next().and_then(Result::ok);
        echo("echo");
        line.unwrap_or_default()
    };
    Some(token.trim().to_owned()).filter(|token| bots::is_token(token)).ok_or_else(|| {
        Code::Invalid.because("That is no token.").next(format!("Paste it alone on a line, or set {name} in .env."))
    })
}

/// Gives the first message of a person that has the code. Only the terminal shows it, so that person is the user.
fn wait_for_code(console: &mut Console, account: &Account) -> Result<Message> {
    let failed = |trouble: Trouble| Code::Unavailable.because(format!("{trouble} Nothing was saved."));
    let bot = account.bot().map_err(failed)?;
    let code = console.session.new_pairing_code()?;
    let (began, mut paired) = (Instant::now(), None);
    let mut hear = |heard| {
        match heard {
            Heard::Connected => {
                console.out.note(format!("Send this in the channel that the board is to have: ekiden {code}"));
                console.out.flush();
            }
            Heard::Message(message) if !message.author.is_bot && message.text.contains(&code) => {
                paired.get_or_insert(message);
            }
            Heard::Alive | Heard::Silence if paired.is_some() || began.elapsed() > CODE_LASTS => {
                return Err(Trouble::Stopped);
            }
            _ => {}
        }
        Ok(false)
    };
    let trouble = loop {
        match bot.listen(&mut hear) {
            Ok(()) => std::thread::sleep(Duration::from_secs(5)),
            Err(trouble) => break trouble,
        }
    };
    paired.ok_or_else(|| match trouble {
        Trouble::Stopped => Code::Limit.because("Nobody sent the code in 15 minutes.").next("Run this again."),
        trouble => failed(trouble),
    })
}
