//! Bearer tokens, of which only hashes are kept.

use ekiden_schemas::admin::Token;

use super::{ReadTx, Tx, columns::Exact, sql::Row};
use crate::Result;

const SELECT: &str = "SELECT name, role, boards, created_at FROM tokens";

fn token(row: &Row) -> Result<Token> {
    Ok(Token {
        name: row.get("name")?,
        role: row.get("role")?,
        boards: row.get("boards")?,
        created_at: row.get("created_at")?,
    })
}

impl ReadTx<'_> {
    pub(crate) fn token_by_hash(&self, hash: &str) -> Result<Option<Token>> {
        self.one(&format!("{SELECT} WHERE hash = ?"), &[&Exact(hash)], token)
    }

    pub(crate) fn token_by_name(&self, name: &str) -> Result<Option<Token>> {
        self.one(&format!("{SELECT} WHERE name = ?"), &[&name], token)
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.all(&format!("{SELECT} ORDER BY name"), &[], token)
    }
}

impl Tx<'_> {
    /// False if the name is taken.
    pub(crate) fn insert_token(&self, token: &Token, hash: &str) -> Result<bool> {
        let Token { name, role, boards, created_at } = token;
        let sql = "INSERT OR IGNORE INTO tokens (name, role, boards, created_at, hash) VALUES (?, ?, ?, ?, ?)";
        Ok(self.execute(sql, &[name, role, boards, created_at, &Exact(hash)])? > 0)
    }

    /// Whether there was one.
    pub(crate) fn delete_token(&self, name: &str) -> Result<bool> {
        Ok(self.execute("DELETE FROM tokens WHERE name = ?", &[&name])? > 0)
    }
}
