//! What the layers that read JSON share.

/// serde's message without its line and column, for when those would count from somewhere that the reader cannot see.
pub(crate) fn without_place(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").filter(|_| error.line() > 0).unwrap_or(message.len()));
    message
}

/// The text of the value at a path such as `budget.daily`, unless that is absent or `null`.
#[cfg(feature = "bidder")]
pub(crate) fn member<'j>(mut json: &'j str, path: &str) -> Option<&'j str> {
    for key in path.split('.') {
        let members: std::collections::HashMap<String, &serde_json::value::RawValue> =
            serde_json::from_str(json).ok()?;
        json = members.get(key)?.get();
    }
    Some(json).filter(|json| *json != "null")
}
