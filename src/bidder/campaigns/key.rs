//! A value of a campaign file, as the key of a hash table.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

const SHORT_BYTES: usize = 22;

/// A short value lies in the table itself, which spares each look-up a cache miss.
pub(super) enum Key {
    Short { bytes: [u8; SHORT_BYTES], length: u8 },
    Long(Box<[u8]>),
}

impl Key {
    pub fn new(value: &[u8]) -> Self {
        let mut bytes = [0; SHORT_BYTES];
        let Some(room) = bytes.get_mut(..value.len()) else { return Self::Long(value.into()) };
        room.copy_from_slice(value);
        Self::Short { bytes, length: value.len() as u8 }
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short { bytes, length } => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}

// A key hashes and compares as its bytes do, so that a table can be searched by bytes.

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Key {}
