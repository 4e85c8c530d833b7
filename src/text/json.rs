//! What the layers that read JSON share.

/// serde's message without its line and column, for when those would count from somewhere that the reader cannot see.
pub(crate) fn without_place(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    message.truncate(message.rfind(" at line ").filter(|_| error.line() > 0).unwrap_or(message.len()));
    message
}
