//! The price in a notice: plain or encrypted, for a thousand impressions or for one.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::bidder::openrtb::parse_scaled;
use crate::text::base64;

const KEY_BYTES: usize = 32;
/// An initialisation vector of 16 bytes, the masked price in 8 and the signature in 4.
const MESSAGE_BYTES: usize = 28;

/// What a notice says of its price. Unless that is [`Stated`](Self::Stated), the bid itself is charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Price {
    /// A CPM in micros of the bid's currency. It may be above the bid.
    Stated(i64),
    /// The price is missing, or its macro was not filled.
    Unstated,
    /// The price was not encrypted with this exchange's key, or there is no key to read it with.
    BadSignature,
    /// The price is so far from the bid that the profile's unit must be wrong.
    WrongUnit,
}

impl Price {
    /// What is wrong with it, as the ledger and the metrics name that.
    pub fn fault(self) -> Option<&'static str> {
        match self {
            Self::Stated(_) | Self::Unstated => None,
            Self::BadSignature => Some("bad_signature"),
            Self::WrongUnit => Some("wrong_unit"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A thousand impressions: a decimal number, or micros if it is encrypted.
    Cpm,
    /// Micros for one impression.
    ImpressionMicros,
}

pub(super) fn read(text: &str, unit: Unit, key: Option<&PriceKey>, bid_micros: i64) -> Price {
    let text = text.trim();
    let plain = parse_scaled(text, if unit == Unit::Cpm { 6 } else { 3 });
    let cpm_micros = match (key, plain) {
        (None, Some(cpm_micros)) => cpm_micros,
        _ if is_unfilled(text) => return Price::Unstated,
        (None, None) if decode_message(text).is_none() => return Price::Unstated,
        _ => match key.and_then(|key| key.decrypt(text)) {
            Some(micros) if unit == Unit::Cpm => micros,
            Some(micros) => micros.saturating_mul(1000),
            None => return Price::BadSignature,
        },
    };
    // A true price is at most the bid, and the wrong unit multiplies or divides it by a thousand. A plain CPM has no
    // smaller unit to be mistaken for, so it may be as low as it likes.
    let is_far_above = cpm_micros / 100 > bid_micros;
    let is_far_below = cpm_micros > 0 && cpm_micros <= bid_micros / 1000;
    let is_plain_cpm = unit == Unit::Cpm && key.is_none();
    if is_far_above || is_far_below && !is_plain_cpm { Price::WrongUnit } else { Price::Stated(cpm_micros) }
}

/// Whether `text` is empty, or still a macro: each starts with one of these signs, which no price does.
fn is_unfilled(text: &str) -> bool {
    text.is_empty() || text.starts_with(['$', '%', '{', '['])
}

/// Libraries pad the message with `=` or with `.`.
fn decode_message(text: &str) -> Option<[u8; MESSAGE_BYTES]> {
    base64::decode(text.trim_end_matches(['=', '.']).as_bytes(), &mut [0; MESSAGE_BYTES])?.try_into().ok()
}

/// An exchange's two keys for the HMAC-SHA1 scheme. It has no `Debug`, to keep them out of logs.
#[derive(Clone)]
pub struct PriceKey {
    encryption: Hmac<Sha1>,
    integrity: Hmac<Sha1>,
}

impl PriceKey {
    /// Reads `ENCRYPTION:INTEGRITY`, each in Base64 of either alphabet.
    pub fn parse(text: &str) -> Result<Self, BadPriceKey> {
        let (encryption, integrity) = text.split_once(':').ok_or(BadPriceKey)?;
        Ok(Self { encryption: parse_key(encryption)?, integrity: parse_key(integrity)? })
    }

    fn decrypt(&self, text: &str) -> Option<i64> {
        let message = decode_message(text)?;
        let (vector, rest) = message.split_first_chunk::<16>()?;
        let (masked, signature) = rest.split_first_chunk::<8>()?;
        let mask = self.encryption.clone().chain_update(vector).finalize().into_bytes();
        let price: [u8; 8] = std::array::from_fn(|at| masked[at] ^ mask[at]);
        self.integrity.clone().chain_update(price).chain_update(vector).verify_truncated_left(signature).ok()?;
        Some(i64::try_from(u64::from_be_bytes(price)).unwrap_or(i64::MAX))
    }
}

fn parse_key(text: &str) -> Result<Hmac<Sha1>, BadPriceKey> {
    let key = base64::decode_as_typed(text).filter(|key| key.len() == KEY_BYTES);
    Hmac::new_from_slice(&key.ok_or(BadPriceKey)?).map_err(|_| BadPriceKey)
}

/// Text that is not a pair of keys. The message never quotes it.
#[derive(Debug)]
pub struct BadPriceKey;

impl fmt::Display for BadPriceKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "price keys are written ENCRYPTION:INTEGRITY, each being {KEY_BYTES} bytes in Base64 (44 characters)")
    }
}

impl std::error::Error for BadPriceKey {}
