//! The rules of bearer tokens.

use ekiden_schemas::{
    Code,
    admin::{CreateToken, Token, TokenRole, Tokens},
    event::Change,
};

use crate::{Result, board::boards, ctx::Ctx, text};

/// Starts every token, so that one can be recognised and masked wherever it turns up.
pub(crate) const PREFIX: &str = "ekiden_";
/// The hex digits after the prefix.
pub(crate) const DIGITS: usize = 48;

/// The token that the sign-in link is traded for.
const DASHBOARD: &str = "person@dashboard";

pub(crate) fn new_secret() -> Result<String> {
    Ok(format!("{PREFIX}{}", random_digits()?))
}

pub(crate) fn random_digits() -> Result<String> {
    let mut bytes = [0; DIGITS / 2];
    getrandom::fill(&mut bytes)
        .map_err(|error| Code::Unavailable.because(format!("There is no randomness: {error}.")))?;
    Ok(text::hex(&bytes))
}

pub(crate) fn create(ctx: &Ctx, asked: CreateToken, secret: &str) -> Result<()> {
    check_unlimited(ctx)?;
    let name = asked.name.trim().to_owned();
    if name.len() > 64 || name.contains(|c: char| c.is_control() || c.is_whitespace()) {
        return Err(Code::Invalid.because("A token's name is one word of at most 64 bytes, such as ci-runner."));
    }
    let token = Token { name, role: asked.role, boards: asked.boards.unwrap_or_default(), created_at: ctx.now };
    token.boards.iter().try_for_each(|board| boards::existing(ctx, board).map(drop))?;
    if !ctx.tx.insert_token(&token, &text::digest(secret))? {
        return Err(
            Code::Conflict.because(format!("There is a token `{}`. Revoke it, or pick another name.", token.name))
        );
    }
    ctx.log_board(None, &Change::TokenCreated { name: token.name })
}

/// Gives the dashboard an admin token in place of its last one, so that forgotten ones do not pile up.
pub(crate) fn sign_in(ctx: &Ctx, secret: &str) -> Result<()> {
    ctx.tx.delete_token(DASHBOARD)?;
    create(ctx, CreateToken { name: DASHBOARD.to_owned(), role: TokenRole::Admin, boards: None }, secret)
}

/// Refuses a token that has been revoked since it was recognised.
pub(crate) fn check_standing(ctx: &Ctx, token: &Token) -> Result<()> {
    if ctx.tx.token_by_name(&token.name)?.as_ref() == Some(token) {
        return Ok(());
    }
    Err(Code::Forbidden.because("Your token has been revoked. Ask for another."))
}

/// The token that a secret stands for.
pub(crate) fn recognise(ctx: &Ctx, secret: &str) -> Result<Option<Token>> {
    ctx.tx.token_by_hash(&text::digest(secret))
}

pub(crate) fn list(ctx: &Ctx) -> Result<Tokens> {
    check_unlimited(ctx)?;
    ctx.tx.tokens().map(|tokens| Tokens { total: tokens.len() as u64, tokens })
}

pub(crate) fn revoke(ctx: &Ctx, name: String) -> Result<()> {
    check_unlimited(ctx)?;
    if !ctx.tx.delete_token(&name)? {
        let error = format!("There is no token `{}`. `ekiden token list` shows them.", text::headline(&name));
        return Err(Code::NotFound.because(error));
    }
    ctx.log_board(None, &Change::TokenRevoked { name })
}

/// Refuses a caller that is limited to some boards, for what concerns the whole home.
pub(crate) fn check_unlimited(ctx: &Ctx) -> Result<()> {
    if ctx.caller.boards.is_empty() { Ok(()) } else { Err(boards::beyond_own_boards()) }
}
