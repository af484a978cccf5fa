//! The reply object.

use ekiden_schemas::{Code, Refusal};
use serde_json::{Map, Value};

use crate::Result;

/// What came of a call.
#[derive(Debug)]
pub(crate) struct Reply<T = Value> {
    pub(crate) result: Result<T>,
    pub(crate) warnings: Vec<String>,
    pub(crate) notices: Vec<String>,
}

impl<T> From<Refusal> for Reply<T> {
    fn from(refusal: Refusal) -> Self {
        Self { result: Err(refusal), warnings: Vec::new(), notices: Vec::new() }
    }
}

impl Reply {
    /// The reply object that every door gives.
    pub(crate) fn into_json(self) -> Map<String, Value> {
        let mut object = Map::from_iter([("ok".to_owned(), self.result.is_ok().into())]);
        if let Value::Object(fields) = self.result.unwrap_or_else(|refusal| {
            serde_json::to_value(refusal.reply(ekiden_schemas::Reader::Model)).unwrap_or_default()
        }) {
            object.extend(fields);
        }
        let lists = [("warnings", self.warnings), ("notices", self.notices)];
        object.extend(
            lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name.to_owned(), list.into())),
        );
        object
    }

    pub(crate) fn typed<T: serde::de::DeserializeOwned>(self) -> Reply<T> {
        let parse = |value| {
            serde_json::from_value(value)
                .map_err(|error| Code::Internal.because(format!("The reply has the wrong shape: {error}.")))
        };
        Reply { result: self.result.and_then(parse), warnings: self.warnings, notices: self.notices }
    }
}
