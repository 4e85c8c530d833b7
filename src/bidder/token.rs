//! What a notice URL says about its bid, signed, so that any instance can settle it without a look-up.
//!
//! A token is a version byte, the fields and a SipHash-2-4 tag over both, in URL-safe Base64. It is not encrypted: it
//! tells the exchange nothing that its own request and our bid did not. Fields are only ever added at the end, where
//! an older token reads as zeros and empty texts. Version 1 ends with `user`.

use siphasher::sip128::SipHasher24;

use super::budget::{BidId, LeaseId, UnixMs};
use super::campaigns::Rate;
use super::exchanges::Multiplier;
use super::openrtb::Currency;
use crate::text::base64;

/// A token's first byte. It is signed too, so no kind of token passes for another.
const FIRST_NOTICE_VERSION: u8 = 1;
const NOTICE_VERSION: u8 = 2;
const MARKUP_VERSION: u8 = 0x42;
const TRACKER_VERSION: u8 = 0x62;
const STAKE_VERSION: u8 = 0x82;
const CLICK_VERSION: u8 = 0xc2;
const TAG_BYTES: usize = 12;
/// Longer texts are cut. Only an exchange's auction and deal ids, and a site, can be longer.
const MAX_TEXT_BYTES: usize = 256;
const MAX_SITE_BYTES: usize = 100;
/// Above any claim that we write.
pub const MAX_CLAIM_BYTES: usize = 2048;

/// What the holder of a claim's token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Report a win, a bill or a loss.
    Notice,
    /// Fetch the bid's markup. The viewer's own player does that, so this token must not be able to name a price.
    Markup,
    /// Report that the ad was shown. This token stands in the ad, where anybody can read it.
    Tracker,
}

impl Purpose {
    fn version(self) -> u8 {
        match self {
            Self::Notice => NOTICE_VERSION,
            Self::Markup => MARKUP_VERSION,
            Self::Tracker => TRACKER_VERSION,
        }
    }
}

/// What a bid drew: all that its loss needs, and short enough for the 64 characters that Google hands back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stake {
    pub bid: BidId,
    pub cost_nanos: i64,
}

/// Everything that settling a bid, and accounting for it, needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    pub bid: BidId,
    /// When it was made.
    pub time: UnixMs,
    /// The seconds within which its notices should come.
    pub window_s: u32,
    /// The day that it is charged to.
    pub day: i64,
    /// What it drew, which is the most that it can cost.
    pub cost_nanos: i64,
    /// The currency of the price in its notices, and that currency's rate when the bid was made.
    pub currency: Currency,
    pub rate: Rate,
    /// Whether it answered a test request, and so moves no money.
    pub is_test: bool,
    /// The name of the bid key. Empty without one.
    pub exchange: &'a str,
    /// The request's id.
    pub auction: &'a str,
    pub campaign: &'a str,
    pub creative: &'a str,
    /// Empty in the open auction.
    pub deal: &'a str,
    /// Whose frequency cap it counts against, and for how long. Empty if the campaign has none.
    pub user: &'a str,
    pub cap_s: u32,
    /// The site's domain, or the app's id.
    pub site: &'a str,
    pub country: &'a str,
    /// Zero if it is unknown.
    pub devicetype: u32,
    pub multiplier: Multiplier,
    /// What it holds under the user's cap. Zero for nothing.
    pub reservation: i64,
}

/// The key that signs claims. It has no `Debug`, to keep it out of logs.
#[derive(Clone)]
pub struct Signer(SipHasher24);

impl Signer {
    /// Derives the key from a secret of any length.
    pub fn new(secret: &[u8]) -> Self {
        Self(SipHasher24::new_with_key(&SipHasher24::new().hash(secret).as_bytes()))
    }

    /// The key as the ledger keeps it, so that every instance can check every other's tokens.
    pub fn to_hex(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.0.key()))
    }

    pub fn from_hex(hex: &str) -> Option<Self> {
        Some(Self(SipHasher24::new_with_key(&u128::from_str_radix(hex, 16).ok()?.to_be_bytes())))
    }

    /// Replaces the contents of `token` by the claim's token. `bytes` is working space.
    pub fn sign(&self, claim: &Claim, purpose: Purpose, bytes: &mut Vec<u8>, token: &mut Vec<u8>) {
        self.sign_as(purpose.version(), claim, bytes, token);
    }

    /// Like [`Self::sign`], for a click. That token reaches the viewer and the advertiser, so it has only what reports
    /// tell bids apart by: no user, no auction and no price.
    pub fn sign_click(&self, claim: &Claim, bytes: &mut Vec<u8>, token: &mut Vec<u8>) {
        let Claim { bid, time, day, currency, is_test, exchange, campaign, creative, deal, site, country, .. } = *claim;
        let public = Claim {
            bid,
            time,
            day,
            currency,
            is_test,
            exchange,
            campaign,
            creative,
            deal,
            site,
            country,
            devicetype: claim.devicetype,
            window_s: 0,
            cost_nanos: 0,
            rate: Rate::PAR,
            auction: "",
            user: "",
            cap_s: 0,
            multiplier: Multiplier::ONE,
            reservation: 0,
        };
        self.sign_as(CLICK_VERSION, &public, bytes, token);
    }

    fn sign_as(&self, version: u8, claim: &Claim, bytes: &mut Vec<u8>, token: &mut Vec<u8>) {
        bytes.clear();
        bytes.push(version);
        bytes.extend_from_slice(&claim.bid.to_bytes());
        bytes.extend_from_slice(claim.currency.as_bytes());
        put_number(bytes, i64::from(claim.bid.due_s) * 1000 - claim.time.0);
        put_number(bytes, claim.window_s.into());
        put_number(bytes, claim.day);
        put_number(bytes, claim.cost_nanos);
        put_number(bytes, if claim.rate == Rate::PAR { 0 } else { claim.rate.picos() });
        put_number(bytes, claim.cap_s.into());
        put_number(bytes, claim.is_test.into());
        for text in [claim.exchange, claim.auction, claim.campaign, claim.creative, claim.deal, claim.user] {
            put_text(bytes, text, MAX_TEXT_BYTES);
        }
        put_text(bytes, claim.site, MAX_SITE_BYTES);
        put_text(bytes, claim.country, 3);
        put_number(bytes, claim.devicetype.into());
        put_number(bytes, if claim.multiplier == Multiplier::ONE { 0 } else { claim.multiplier.millionths() });
        put_number(bytes, claim.reservation);
        self.seal(bytes, token);
    }

    /// Like [`Self::sign`], for a stake.
    pub fn sign_stake(&self, stake: Stake, bytes: &mut Vec<u8>, token: &mut Vec<u8>) {
        bytes.clear();
        bytes.push(STAKE_VERSION);
        bytes.extend_from_slice(&stake.bid.to_bytes());
        put_number(bytes, stake.cost_nanos);
        self.seal(bytes, token);
    }

    fn seal(&self, bytes: &mut Vec<u8>, token: &mut Vec<u8>) {
        let tag = self.0.hash(bytes).as_bytes();
        bytes.extend_from_slice(&tag[..TAG_BYTES]);
        token.clear();
        base64::encode(bytes, token);
    }

    /// The claim, if this key signed it for this purpose.
    pub fn verify<'s>(&self, sealed: Sealed<'s>, purpose: Purpose) -> Option<Claim<'s>> {
        let mut fields = self.open(sealed)?;
        let [version] = fields.array()?;
        let is_first_version = version == FIRST_NOTICE_VERSION && purpose == Purpose::Notice;
        if version == purpose.version() || is_first_version { fields.claim() } else { None }
    }

    pub fn verify_stake(&self, sealed: Sealed) -> Option<Stake> {
        let mut fields = self.open(sealed)?;
        let [STAKE_VERSION] = fields.array()? else { return None };
        Some(Stake { bid: fields.bid()?, cost_nanos: fields.number() })
    }

    pub fn has_signed(&self, sealed: Sealed) -> bool {
        self.open(sealed).is_some()
    }

    fn open<'s>(&self, sealed: Sealed<'s>) -> Option<Fields<'s>> {
        // Every byte is compared, so that the time taken does not tell how much of a guess was right.
        let expected = self.0.hash(sealed.fields).as_bytes();
        let difference = sealed.tag.iter().zip(expected).fold(0, |sum, (a, b)| sum | (a ^ b));
        (std::hint::black_box(difference) == 0).then_some(Fields(sealed.fields))
    }
}

/// A token that has been decoded, and not yet believed.
#[derive(Clone, Copy)]
pub struct Sealed<'a> {
    fields: &'a [u8],
    tag: &'a [u8; TAG_BYTES],
}

impl<'a> Sealed<'a> {
    pub fn decode(token: &[u8], buffer: &'a mut [u8; MAX_CLAIM_BYTES]) -> Option<Self> {
        let (fields, tag) = base64::decode(token, buffer)?.split_last_chunk()?;
        Some(Self { fields, tag })
    }

    /// What a click's token says, whoever wrote it.
    pub fn unverified_click(self) -> Option<Claim<'a>> {
        let mut fields = Fields(self.fields);
        let [CLICK_VERSION] = fields.array()? else { return None };
        fields.claim()
    }
}

/// Seven bits at a time, lowest first, with the top bit set while more follow.
fn put_number(out: &mut Vec<u8>, number: i64) {
    let mut rest = number as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

#[inline(always)]
fn put_text(out: &mut Vec<u8>, text: &str, max_bytes: usize) {
    let mut end = text.len().min(max_bytes);
    while !text.is_char_boundary(end) {
        end -= 1;
    }
    put_number(out, end as i64);
    out.extend_from_slice(&text.as_bytes()[..end]);
}

/// The unread part of a claim.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bid(&mut self) -> Option<BidId> {
        Some(BidId {
            due_s: u32::from_be_bytes(self.array()?),
            lease: LeaseId(u64::from_be_bytes(self.array()?)),
            index: u16::from_be_bytes(self.array()?),
        })
    }

    fn claim(mut self) -> Option<Claim<'a>> {
        let bid = self.bid()?;
        Some(Claim {
            bid,
            currency: Currency::parse(str::from_utf8(&self.array::<3>()?).ok()?)?,
            time: UnixMs((i64::from(bid.due_s) * 1000).checked_sub(self.number())?),
            window_s: self.number().try_into().ok()?,
            day: self.number(),
            cost_nanos: self.number(),
            rate: Rate::from_picos(self.number()).unwrap_or(Rate::PAR),
            cap_s: self.number().try_into().ok()?,
            is_test: self.number() == 1,
            exchange: self.text()?,
            auction: self.text()?,
            campaign: self.text()?,
            creative: self.text()?,
            deal: self.text()?,
            user: self.text()?,
            site: self.text()?,
            country: self.text()?,
            devicetype: self.number().try_into().ok()?,
            multiplier: Multiplier::from_millionths(self.number()).unwrap_or(Multiplier::ONE),
            reservation: self.number(),
        })
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> i64 {
        let length = self.0.iter().position(|byte| byte & 0x80 == 0).map_or(0, |last| last + 1);
        let digits = self.0.split_off(..length).unwrap_or_default();
        digits.iter().rfold(0, |number, byte| number << 7 | i64::from(byte & 0x7f))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = usize::try_from(self.number()).ok()?;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim() -> Claim<'static> {
        Claim {
            bid: BidId { due_s: 1_800_000_311, lease: LeaseId(u64::MAX - 5), index: 32_767 },
            time: UnixMs(1_800_000_000_123),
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
            site: "news.example",
            country: "JPN",
            devicetype: 4,
            multiplier: Multiplier::from_millionths(2_500_000).unwrap(),
            reservation: 1 << 47,
        }
    }

    fn token(claim: &Claim) -> Vec<u8> {
        let mut token = Vec::new();
        Signer::new(b"secret").sign(claim, Purpose::Notice, &mut Vec::new(), &mut token);
        token
    }

    fn verify<'a>(secret: &[u8], token: &[u8], buffer: &'a mut [u8; MAX_CLAIM_BYTES]) -> Option<Claim<'a>> {
        Signer::from_hex(&Signer::new(secret).to_hex())?.verify(Sealed::decode(token, buffer)?, Purpose::Notice)
    }

    #[test]
    fn a_token_carries_its_claim_to_whoever_has_the_key_and_to_nobody_else() {
        assert_eq!(verify(b"secret", &token(&claim()), &mut [0; _]), Some(claim()));
        assert_eq!(verify(b"secret2", &token(&claim()), &mut [0; _]), None);
    }

    #[test]
    fn a_token_that_is_cut_or_has_any_one_character_changed_is_refused() {
        for user in ["", "u", "us"] {
            let token = token(&Claim { user, ..claim() });
            for at in 0..token.len() {
                assert_eq!(verify(b"secret", &token[..at], &mut [0; _]), None);
                for other in b'-'..=b'z' {
                    let altered = [&token[..at], &[other], &token[at + 1..]].concat();
                    assert_eq!(verify(b"secret", &altered, &mut [0; _]).is_some(), altered == token);
                }
            }
        }
        assert_eq!(verify(b"secret", &vec![b'A'; 1 << 20], &mut [0; _]), None);
    }

    #[test]
    fn the_largest_stake_fits_in_64_characters_and_no_kind_of_token_passes_for_another() {
        let signer = Signer::new(b"secret");
        let stake = Stake { bid: claim().bid, cost_nanos: i64::MAX };
        let mut tokens = [token(&claim()), Vec::new(), Vec::new(), Vec::new()];
        signer.sign(&claim(), Purpose::Markup, &mut Vec::new(), &mut tokens[1]);
        signer.sign_stake(stake, &mut Vec::new(), &mut tokens[2]);
        signer.sign(&claim(), Purpose::Tracker, &mut Vec::new(), &mut tokens[3]);
        assert!(tokens[2].len() <= 64);
        for (kind, token) in tokens.iter().enumerate() {
            let mut buffer = [0; _];
            let sealed = Sealed::decode(token, &mut buffer).unwrap();
            assert_eq!(signer.verify(sealed, Purpose::Notice), (kind == 0).then(claim));
            assert_eq!(signer.verify(sealed, Purpose::Markup), (kind == 1).then(claim));
            assert_eq!(signer.verify(sealed, Purpose::Tracker), (kind == 3).then(claim));
            assert_eq!(signer.verify_stake(sealed), (kind == 2).then_some(stake));
        }
    }

    #[test]
    fn the_longest_texts_are_cut_between_characters_and_still_fit() {
        let long = &format!("a{}", "é".repeat(100_000));
        let texts = Claim { exchange: long, auction: long, campaign: long, creative: long, deal: long, ..claim() };
        let token = token(&Claim { user: long, site: long, ..texts });
        assert_eq!(verify(b"secret", &token, &mut [0; _]).unwrap().auction, &long[..255]);
    }
}
