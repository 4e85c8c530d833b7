//! The table `device_log`.

use crate::store::{Column, Table};

/// `value` is plain text, for whoever queries it by hand, and `kind` says which JSON type it had.
pub(super) static DEVICE_LOG: Table = Table::new(
    "device_log",
    1,
    &[
        Column::text("id"),
        Column::text("unit"),
        Column::text("field"),
        Column::text("value").nullable(),
        Column::text("kind"),
        Column::integer("time"),
    ],
)
.indexes(&[&["unit", "time", "id"]])
.expires_by("time");
