//! Converting between our types and [`Value`] by way of text.
//!
//! Serde compiles a type's code once for each reader and writer that it meets, and most types meet text anyway. So this
//! shortens the build, and suits wherever a conversion is rare.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Result, Value};

pub fn to_value<T: Serialize>(record: &T) -> Result<Value> {
    serde_json::from_str(&serde_json::to_string(record)?)
}

pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T> {
    serde_json::from_str(&value.to_string())
}
