//! Warns where a campaign lacks what one of the file's exchanges demands, which would otherwise show only as silence.

use crate::bidder::campaigns::creative::Media;
use crate::bidder::campaigns::markup::CLICK_URL;
use crate::bidder::campaigns::rule::{Rule, Side, Trait};
use crate::bidder::campaigns::{Campaign, Creative};
use crate::bidder::document::Node;
use crate::bidder::exchanges::{Exchange, Exchanges};

/// `node` is the campaign's place in the file.
pub(super) fn warn_of_unmet(node: Node, campaign: &Campaign, rules: &[Rule], exchanges: &Exchanges) {
    for (name, exchange) in exchanges.iter().filter(|(name, _)| buys_at(name, rules)) {
        if exchange.requires.cat && campaign.cat.is_empty() {
            node.warn(format!("the exchange {name:?} takes no bid without a category; add \"cat\""));
        }
        for creative in campaign.creatives() {
            if let Some(cure) = unmet_by(creative, exchange) {
                node.warn(format!("the exchange {name:?} will not take the creative {:?}; {cure}", creative.id()));
            }
        }
    }
}

fn buys_at(exchange: &str, rules: &[Rule]) -> bool {
    let is_listed = |rule: &Rule| rule.values.iter().any(|name| name.eq_ignore_ascii_case(exchange));
    rules.iter().filter(|rule| rule.about == Trait::Exchange).all(|rule| is_listed(rule) == (rule.side == Side::Target))
}

/// What must change before the exchange takes the creative.
fn unmet_by(creative: &Creative, exchange: &Exchange) -> Option<String> {
    let markup = match &creative.media {
        Media::Banner(_) if exchange.requires.iurl && !creative.has_iurl => return Some("add \"iurl\"".into()),
        Media::Banner(ad) if exchange.requires.click_macro && !ad.adm.links_through(&exchange.click.placeholder) => {
            return Some(format!("add a \"landing\", and link to {CLICK_URL}, which carries its click macro"));
        }
        Media::Banner(ad) => &ad.adm,
        Media::Video(ad) | Media::Audio(ad) if !exchange.vast_by_url => &ad.adm,
        _ => return None,
    };
    let max_bytes = exchange.max_bytes.filter(|max_bytes| markup.fixed_bytes() >= *max_bytes)?;
    Some(format!("shorten its markup, since a whole response may have only {max_bytes} bytes"))
}
