//! The exchange's half of the HMAC-SHA1 scheme for prices.

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::text::base64;

pub struct Cipher {
    encryption: Hmac<Sha1>,
    integrity: Hmac<Sha1>,
}

impl Cipher {
    /// Takes `ENCRYPTION:INTEGRITY`, in Base64.
    pub fn new(keys: &str) -> Option<Self> {
        let keyed = |key| Hmac::new_from_slice(&base64::decode_as_typed(key)?).ok();
        let (encryption, integrity) = keys.split_once(':')?;
        Some(Self { encryption: keyed(encryption)?, integrity: keyed(integrity)? })
    }

    pub fn encrypt(&self, micros: i64, vector: [u8; 16]) -> String {
        let price = micros.to_be_bytes();
        let mask = self.encryption.clone().chain_update(vector).finalize().into_bytes();
        let signature = self.integrity.clone().chain_update(price).chain_update(vector).finalize().into_bytes();
        let mut message = vector.to_vec();
        message.extend(price.iter().zip(mask).map(|(byte, mask)| byte ^ mask));
        message.extend(&signature[..4]);
        let mut text = Vec::new();
        base64::encode(&message, &mut text);
        String::from_utf8(text).expect("Base64 is ASCII")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_encrypts_to_googles_published_example() {
        let keys = "skU7Ax_NL5pPAFyKdkfZjZz2-VhIN8bjj1rVFOaJ_5o=:arO23ykdNqUQ5LEoQ0FVmPkBd7xB5CO89PDZlSjpFxo=";
        let message = Cipher::new(keys).unwrap().encrypt(1900, *b"abc123def456ghi7");
        assert_eq!(message, "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCAWJRxOgA");
    }
}
