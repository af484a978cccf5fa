//! JSON Schemas from types, in the plain form that every client keeps whole.

use ekiden_adapters::agents::Vendor;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

/// With no `$ref` and no nullable types: an optional argument is one that is not `required`.
pub(super) fn of_arguments<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T>().to_value()
}

#[cfg(test)]
pub(super) fn of_reply<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    settings.into_generator().into_root_schema_for::<ekiden_schemas::Envelope<T>>().to_value()
}

fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = schema.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        schema["type"] = only;
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    // Doc comments are wrapped.
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if schema.get("type").is_some_and(|name| name == "object") {
        schema.entry("properties").or_insert_with(|| Value::Object(serde_json::Map::new()));
    }
}

/// Whether a tool or an argument is shown to this client. Any caller may use it all the same.
pub(crate) fn is_listed(schema: &Value, client: Option<Vendor>) -> bool {
    schema["x-listed"]
        .as_str()
        .is_none_or(|only| only == "once" || client.is_some_and(|client| client.to_string() == only))
}
