//! What a notice URL says about its bid, signed, so that any instance can settle it without a look-up.
//!
//! A token is a version byte, the fields and a SipHash-2-4 tag over both, in URL-safe Base64. It is not
//! encrypted: it tells the exchange nothing that its own request and our bid did not.

use std::fmt;

use siphasher::sip128::SipHasher24;

use crate::bidder::campaigns::Rate;
use crate::bidder::openrtb::Currency;

const VERSION: u8 = 1;
const TAG_BYTES: usize = 12;
/// Longer texts are cut. Only an exchange's auction and deal ids can be longer.
const MAX_TEXT_BYTES: usize = 256;
/// Above any token that we write.
const MAX_TOKEN_BYTES: usize = 4096;
const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Names a bid across all instances. As text it is 28 hexadecimal digits, which sort by `due_s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BidId {
    /// The Unix second until which its hold keeps the money.
    pub due_s: u32,
    /// The hold that it drew on.
    pub hold: u64,
    /// How many bids had drawn on that hold before.
    pub index: u16,
}

impl BidId {
    fn to_bytes(self) -> [u8; 14] {
        let number = u128::from(self.due_s) << 80 | u128::from(self.hold) << 16 | u128::from(self.index);
        *number.to_be_bytes().last_chunk().expect("14 of 16 bytes")
    }

    pub(in crate::bidder) fn to_hex(self) -> [u8; 28] {
        let mut hex = [0; 28];
        for (pair, byte) in hex.chunks_exact_mut(2).zip(self.to_bytes()) {
            pair.copy_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
        }
        hex
    }

    pub(super) fn due_ms(self) -> i64 {
        i64::from(self.due_s) * 1000
    }
}

impl fmt::Display for BidId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(str::from_utf8(&self.to_hex()).expect("ASCII digits"))
    }
}

/// Everything that settling a bid, and accounting for it, needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    /// The bid.
    pub bid: BidId,
    /// When it was made, in Unix milliseconds.
    pub time_ms: i64,
    /// The seconds within which its notices should come.
    pub window_s: u32,
    /// The day that it is charged to, counted from 1970 on the campaign file's clock.
    pub day: i32,
    /// The most that it can cost, in the campaign file's currency.
    pub cost_nanos: i64,
    /// The currency of the price in its notices.
    pub currency: Currency,
    /// That currency's rate when the bid was made.
    pub rate: Rate,
    /// Whether it answered a test request, and so moves no money.
    pub is_test: bool,
    /// The name of the bid key. Empty without one.
    pub exchange: &'a str,
    /// The request's id.
    pub auction: &'a str,
    /// The campaign's id.
    pub campaign: &'a str,
    /// The creative's id.
    pub creative: &'a str,
    /// Empty in the open auction.
    pub deal: &'a str,
    /// Whose frequency cap it counts against. Empty if the campaign has none.
    pub user: &'a str,
    /// For how long it counts.
    pub cap_s: u32,
}

/// The key that signs claims. It has no `Debug`, to keep it out of logs.
#[derive(Clone)]
pub struct Signer(SipHasher24);

impl Signer {
    /// Derives the key from a secret of any length.
    pub fn new(secret: &[u8]) -> Self {
        Self(SipHasher24::new_with_key(&SipHasher24::new().hash(secret).as_bytes()))
    }

    /// Lets instances compare their secrets without stating them.
    pub(in crate::bidder) fn fingerprint(&self) -> String {
        format!("{:08x}", self.0.hash(b"fingerprint").h1 as u32)
    }

    /// Writes the claim's token into `scratch`, whose contents it replaces, and returns it.
    pub fn sign<'s>(&self, claim: &Claim, scratch: &'s mut Vec<u8>) -> &'s [u8] {
        scratch.clear();
        scratch.push(VERSION);
        scratch.extend_from_slice(&claim.bid.to_bytes());
        scratch.extend_from_slice(claim.currency.as_bytes());
        let rate = if claim.rate == Rate::PAR { 0 } else { claim.rate.picos() };
        let (ahead_ms, day) = (claim.bid.due_ms() - claim.time_ms, claim.day.into());
        for number in [ahead_ms, claim.window_s.into(), day, claim.cost_nanos, rate, claim.cap_s.into()] {
            put_number(scratch, number as u64);
        }
        scratch.push(claim.is_test.into());
        for text in [claim.exchange, claim.auction, claim.campaign, claim.creative, claim.deal, claim.user] {
            let end = (0..=text.len().min(MAX_TEXT_BYTES)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            put_number(scratch, end as u64);
            scratch.extend_from_slice(&text.as_bytes()[..end]);
        }
        // Whole groups of three leave Base64 no spare bits, so a claim has exactly one spelling.
        scratch.resize(scratch.len().next_multiple_of(3), 0);
        let tag = self.0.hash(scratch).as_bytes();
        scratch.extend_from_slice(&tag[..TAG_BYTES]);

        let length = scratch.len();
        scratch.resize(length + length / 3 * 4, 0);
        let (bytes, token) = scratch.split_at_mut(length);
        for (&[a, b, c], digits) in bytes.as_chunks().0.iter().zip(token.as_chunks_mut().0) {
            let group = u32::from_be_bytes([0, a, b, c]) as usize;
            *digits = [BASE64[group >> 18 & 63], BASE64[group >> 12 & 63], BASE64[group >> 6 & 63], BASE64[group & 63]];
        }
        token
    }

    /// The claim in `token`, borrowing from `scratch`, if this key signed exactly that token.
    pub fn verify<'s>(&self, token: &[u8], scratch: &'s mut Vec<u8>) -> Option<Claim<'s>> {
        let (groups, []) = token.as_chunks::<4>() else { return None };
        if token.len() > MAX_TOKEN_BYTES {
            return None;
        }
        scratch.clear();
        for digits in groups {
            let group = digits.iter().try_fold(0, |group, &digit| Some(group << 6 | base64_value(digit)?))?;
            scratch.extend_from_slice(&u32::to_be_bytes(group)[1..]);
        }
        let (signed, tag) = scratch.split_last_chunk::<TAG_BYTES>()?;
        // Every byte is compared, so that the time taken does not tell how much of a guess was right.
        let difference = tag.iter().zip(self.0.hash(signed).as_bytes()).fold(0, |sum, (a, b)| sum | (a ^ b));
        (std::hint::black_box(difference) == 0).then(|| Fields(signed).claim())?
    }
}

fn base64_value(digit: u8) -> Option<u32> {
    Some(u32::from(match digit {
        b'A'..=b'Z' => digit - b'A',
        b'a'..=b'z' => digit - b'a' + 26,
        b'0'..=b'9' => digit - b'0' + 52,
        b'-' => 62,
        b'_' => 63,
        _ => return None,
    }))
}

/// Seven bits at a time, lowest first, with the top bit set while more follow.
fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The unread part of a claim.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn claim(mut self) -> Option<Claim<'a>> {
        if self.array()? != [VERSION] {
            return None;
        }
        let bid = BidId {
            due_s: u32::from_be_bytes(self.array()?),
            hold: u64::from_be_bytes(self.array()?),
            index: u16::from_be_bytes(self.array()?),
        };
        Some(Claim {
            bid,
            currency: Currency::parse(str::from_utf8(&self.array::<3>()?).ok()?)?,
            time_ms: bid.due_ms().checked_sub(self.number()?)?,
            window_s: self.number()?.try_into().ok()?,
            day: self.number()?.try_into().ok()?,
            cost_nanos: self.number()?,
            rate: Rate::from_picos(self.number()?).unwrap_or(Rate::PAR),
            cap_s: self.number()?.try_into().ok()?,
            is_test: self.array()? == [1],
            exchange: self.text()?,
            auction: self.text()?,
            campaign: self.text()?,
            creative: self.text()?,
            deal: self.text()?,
            user: self.text()?,
        })
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<i64> {
        let digits = self.0.split_off(..=self.0.iter().position(|byte| byte & 0x80 == 0)?)?;
        Some(digits.iter().rfold(0, |number, byte| number << 7 | i64::from(byte & 0x7f)))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = usize::try_from(self.number()?).ok()?;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }
}
