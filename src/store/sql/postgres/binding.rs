//! Channel binding: the digest of the server's certificate, which SCRAM mixes into the login (RFC 5929).
//!
//! A third party that shows us its own certificate then cannot pass our login on.

const RSA_WITH_SHA1: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x05";
const RSA_WITH_SHA256: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b";
const RSA_WITH_SHA384: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0c";
const ECDSA_WITH_SHA256: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03\x02";
const ECDSA_WITH_SHA384: &[u8] = b"\x2a\x86\x48\xce\x3d\x04\x03\x03";

/// The digest uses the hash that the certificate is signed with. `None` for a hash that we lack.
pub(super) fn digest(certificate: &[u8]) -> Option<Vec<u8>> {
    use rustls::crypto::ring::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_AES_256_GCM_SHA384};

    // rustls offers its hashes only as parts of cipher suites.
    let suite = match signature_algorithm(certificate)? {
        RSA_WITH_SHA1 | RSA_WITH_SHA256 | ECDSA_WITH_SHA256 => TLS13_AES_128_GCM_SHA256,
        RSA_WITH_SHA384 | ECDSA_WITH_SHA384 => TLS13_AES_256_GCM_SHA384,
        _ => return None,
    };
    Some(suite.tls13()?.common.hash_provider.hash(certificate).as_ref().to_vec())
}

/// A certificate is a sequence of what is signed, the algorithm and the signature.
fn signature_algorithm(certificate: &[u8]) -> Option<&[u8]> {
    let (parts, _) = split_element(certificate)?;
    let (_signed, rest) = split_element(parts)?;
    let (algorithm, _) = split_element(rest)?;
    let (identifier, _) = split_element(algorithm)?;
    Some(identifier)
}

/// The content of the DER element at the front, and what follows it.
fn split_element(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match der {
        [_tag, length @ ..=0x7f, rest @ ..] | [_tag, 0x81, length, rest @ ..] => {
            rest.split_at_checked((*length).into())
        }
        [_tag, 0x82, high, low, rest @ ..] => rest.split_at_checked(u16::from_be_bytes([*high, *low]).into()),
        _ => None,
    }
}
