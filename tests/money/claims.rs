//! Tokens.

use bidloop::bidder::campaigns::Rate;
use bidloop::bidder::money::{BidId, Claim, Signer};
use bidloop::bidder::openrtb::Currency;

use crate::support::mutations;

fn claim() -> Claim<'static> {
    Claim {
        bid: BidId { due_s: 1_800_000_311, hold: u64::MAX - 5, index: 32_767 },
        time_ms: 1_800_000_000_123,
        window_s: 300,
        day: 20_833,
        cost_nanos: 10_000_000_000_000,
        currency: Currency::parse("JPY").unwrap(),
        rate: Rate::from_picos(6_700_000_000).unwrap(),
        is_test: true,
        exchange: "adx",
        auction: "a/b:c&d=\0é",
        campaign: "shoes",
        creative: "shoes-1",
        deal: "deal 1",
        user: "user",
        cap_s: 86_400,
    }
}

fn token(signer: &Signer, claim: &Claim) -> Vec<u8> {
    signer.sign(claim, &mut Vec::new()).to_vec()
}

#[test]
fn a_token_carries_its_claim_to_whoever_has_the_secret_and_to_nobody_else() {
    let token = token(&Signer::new(b"secret"), &claim());
    assert!(token.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)));
    assert_eq!(Signer::new(b"secret").verify(&token, &mut Vec::new()), Some(claim()));
    assert_eq!(Signer::new(b"secret2").verify(&token, &mut Vec::new()), None);
}

#[test]
fn a_token_with_any_one_character_changed_is_refused() {
    let signer = Signer::new(b"secret");
    for user in ["", "u", "us"] {
        let token = token(&signer, &Claim { user, ..claim() });
        for (at, other) in (0..token.len()).flat_map(|at| (b'-'..=b'z').map(move |other| (at, other))) {
            let altered = [&token[..at], &[other], &token[at + 1..]].concat();
            assert_eq!(signer.verify(&altered, &mut Vec::new()).is_some(), altered == token);
        }
    }
}

#[test]
fn a_very_long_auction_id_is_cut_between_characters() {
    let (signer, auction) = (Signer::new(b"secret"), format!("a{}", "é".repeat(100_000)));
    let token = token(&signer, &Claim { auction: &auction, ..claim() });
    assert_eq!(signer.verify(&token, &mut Vec::new()).unwrap().auction, &auction[..255]);
}

#[test]
fn hostile_tokens_are_refused_within_a_small_buffer() {
    let signer = Signer::new(b"secret");
    let tokens = [token(&signer, &claim()), token(&signer, &Claim { rate: Rate::PAR, deal: "", ..claim() })];
    for bytes in mutations(&tokens).chain([vec![b'A'; 1 << 20]]) {
        let mut scratch = Vec::new();
        assert_eq!(signer.verify(&bytes, &mut scratch).is_some(), tokens.contains(&bytes));
        assert!(scratch.capacity() <= 8192);
    }
}
