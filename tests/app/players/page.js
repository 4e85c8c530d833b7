// A publisher's page. Prebid.js asks the page's own host for bids, as it would ask Prebid Server, and shows them.

import pbjs from "prebid.js";
import "prebid.js/modules/prebidServerBidAdapter";
import "prebid.js/modules/nativeRendering";
import { VASTParser, VASTTracker } from "@dailymotion/vast-client";

const MEDIA_TYPES = {
  banner: { sizes: [[300, 250]] },
  video: { context: "instream", playerSize: [640, 480], mimes: ["video/mp4"], protocols: [2, 3], maxduration: 30 },
  native: {
    adTemplate: "<h1>##hb_native_asset_id_1##</h1>",
    ortb: {
      assets: [{ id: 1, required: 1, title: { len: 90 } }],
      eventtrackers: [{ event: 1, methods: [1] }],
    },
  },
};

async function holdAuction() {
  const endpoint = `${location.origin}/bid`;
  pbjs.setConfig({
    s2sConfig: { enabled: true, accountId: "1", bidders: ["bidloop"], endpoint, timeout: 9000 },
    cache: { useLocal: true },
    userSync: { syncEnabled: false },
  });
  pbjs.processQueue();
  // The page and its notices are on plain HTTP.
  const unit = ([code, type]) => ({ code, mediaTypes: { [code]: type }, ortb2Imp: { secure: 0 }, bids: [{ bidder: "bidloop" }] });
  await pbjs.requestBids({ adUnits: Object.entries(MEDIA_TYPES).map(unit), timeout: 10000 });
  return Object.fromEntries(pbjs.getHighestCpmBids().map((bid) => [bid.adUnitCode, bid]));
}

/** Has Prebid.js draw a bid, and gives the text that the visitor sees. */
async function render(bid) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  await new Promise((resolve, reject) => {
    pbjs.onEvent("adRenderSucceeded", (event) => event.adId === bid.adId && resolve());
    pbjs.onEvent("adRenderFailed", (event) => reject(new Error(event.message)));
    pbjs.renderAd(frame.contentDocument, bid.adId);
  });
  // The ad is in a frame of its own, which may still be loading. The driver gives up if it never does.
  while (!textOf(frame.contentDocument)) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return textOf(frame.contentDocument);
}

function textOf(page) {
  const inner = [...page.querySelectorAll("iframe")].map((frame) => textOf(frame.contentDocument));
  return [page.body?.innerText, ...inner].join("").trim();
}

/** Has the VAST client read a bid and report its impression, as a player does at the first frame. */
async function play(bid) {
  const vast = await new VASTParser().parseVAST(new DOMParser().parseFromString(bid.vastXml, "text/xml"));
  const [ad] = vast.ads;
  const [creative] = ad.creatives;
  new VASTTracker(null, ad, creative).trackImpression();
  return { seconds: creative.duration, file: creative.mediaFiles[0].mimeType, impressions: ad.impressionURLTemplates.length };
}

window.showAds = async () => {
  const bids = await holdAuction();
  const cpm = Object.fromEntries(Object.values(bids).map((bid) => [bid.mediaType, bid.cpm]));
  return { cpm, banner: await render(bids.banner), native: await render(bids.native), video: await play(bids.video) };
};
