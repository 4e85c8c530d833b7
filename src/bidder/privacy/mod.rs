//! Whether a user's id and segments may be used, and which they are.
//!
//! A [`Policy`] comes from the campaign file. With a request's signals it gives a [`Consent`], and with the rest
//! of the request an [`Identity`]. Whatever is unknown, cut short or unsettled means no. Nothing here does IO or keeps state.

mod bits;
mod consent;
mod gpp;
mod identity;
mod policy;
mod tcf;
mod us;

pub(crate) use consent::Consent;
pub(crate) use identity::Identity;
pub(crate) use policy::Policy;
