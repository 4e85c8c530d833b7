// Prints seeded consent strings, a JSON object to a line, with what each allows. `make consent` runs it.
//
//     node generate.mjs SEED COUNT
//
// IAB's own libraries write each string and read it back. The verdict applies the rules of docs/reference/privacy.md to the
// named fields that they found, so it shares neither code nor bit positions with the bidder.

/** The libraries are installed only for a run, so the type checker is not asked to find them. */
const load = (/** @type {string} */ name) => import(name);
const tcf = await load("@iabtechlabtcf/core");
const gpp = await load("@iabgpp/cmpapi");
const [seed, count] = /** @type {any} */ (globalThis).process.argv.slice(2).map(Number);

let state = seed;
/** A whole number below `limit`. */
function below(/** @type {number} */ limit) {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return Math.floor((state / 2 ** 32) * limit);
}
const chance = (/** @type {number} */ percent) => below(100) < percent;
const pick = (/** @type {any[]} */ choices) => choices[below(choices.length)];
const upTo = (/** @type {number} */ last) => Array.from({ length: last }, (_, index) => index + 1);

/** @typedef {{vendor: number, legitimate_interest: number[], flexible: number[]}} Vendor */

/** Few vendors are written as ranges, and many as a bit each. */
function vendorsAround(/** @type {number} */ ours, /** @type {number} */ percent) {
  const start = Math.max(1, ours - below(4));
  const others = pick([
    () => [],
    () => upTo(below(6)).map(() => 1 + below(900)),
    () => upTo(below(8)).map((step) => start + step - 1),
    () => upTo(Math.min(150, ours + below(9))).filter(() => chance(50)),
  ])();
  return [...others.filter((/** @type {number} */ id) => id !== ours), ...(chance(percent) ? [ours] : [])];
}

function writeTcf(/** @type {number} */ ours) {
  const model = new tcf.TCModel();
  const date = new Date(pick(["2023-09-30", "2023-10-01", "2026-02-28", "2026-03-01", "2026-06-01", "2026-12-24"]));
  Object.assign(model, { cmpId: 2 + below(400), cmpVersion: below(99), vendorListVersion: 1 + below(300) });
  Object.assign(model, { created: date, lastUpdated: date, isServiceSpecific: chance(96) });
  model.policyVersion = chance(92) ? pick([4, 5, 6]) : 2;
  model.purposeConsents.set(upTo(11).filter(() => chance(85)));
  model.purposeLegitimateInterests.set(upTo(11).filter(() => chance(70)));
  model.vendorConsents.set(vendorsAround(ours, 90));
  model.vendorLegitimateInterests.set(vendorsAround(ours, 75));
  model.vendorsDisclosed.set(vendorsAround(ours, 100));
  // The library restricts only vendors that its list calls flexible.
  const flexible = { purposes: upTo(11), legIntPurposes: upTo(11), flexiblePurposes: upTo(11) };
  const vendors = Object.fromEntries(upTo(1500).map((id) => [id, flexible]));
  model.publisherRestrictions.gvl = { vendors, vendorIds: new Set(upTo(1500)) };
  for (let left = below(4); left > 0; left--) {
    const restriction = new tcf.PurposeRestriction(pick([1, 2, 2, 2, 3, 4, 7]), below(3));
    for (const id of vendorsAround(ours, 50).slice(-5)) model.publisherRestrictions.add(id, restriction);
  }
  const segments = [tcf.Segment.CORE];
  if (chance(30)) segments.push(tcf.Segment.PUBLISHER_TC);
  if (chance(90)) segments.splice(1 + below(2), 0, tcf.Segment.VENDORS_DISCLOSED);
  return segments.map((segment) => tcf.SegmentEncoder.encode(model, segment)).join(".");
}

function judgeTcf(/** @type {string} */ text, /** @type {Vendor} */ declared) {
  const model = tcf.TCString.decode(text);
  const isValid =
    model.isServiceSpecific &&
    (model.created < new Date("2023-10-01") || model.policyVersion >= 4) &&
    (model.created < new Date("2026-03-01") || model.vendorsDisclosed.size > 0);
  function allows(/** @type {number} */ purpose) {
    const { NOT_ALLOWED, REQUIRE_CONSENT, REQUIRE_LI } = tcf.RestrictionType;
    /** @type {any[]} */
    const restrictions = model.publisherRestrictions.getRestrictions(declared.vendor);
    const kinds = restrictions.filter((it) => it.purposeId === purpose).map((it) => it.restrictionType);
    if (!isValid || kinds.includes(NOT_ALLOWED) || kinds.length > 1) return false;
    const usual = declared.legitimate_interest.includes(purpose) ? REQUIRE_LI : REQUIRE_CONSENT;
    const basis = kinds[0] ?? usual;
    if (basis !== usual && !declared.flexible.includes(purpose)) return false;
    if (basis === REQUIRE_CONSENT) return model.purposeConsents.has(purpose) && model.vendorConsents.has(declared.vendor);
    return model.purposeLegitimateInterests.has(purpose) && model.vendorLegitimateInterests.has(declared.vendor);
  }
  return { cap: allows(1) && allows(2), segment: allows(1) && allows(4) };
}

function tcfCase() {
  const vendor = pick([1, 10, 11, 77, 140, 755, 1400]);
  const declared = { vendor, legitimate_interest: chance(50) ? [2] : [], flexible: chance(60) ? [2] : [] };
  const consent = writeTcf(vendor);
  return { tcf: declared, request: { regs: { gdpr: 1 }, user: { consent } }, ...judgeTcf(consent, declared) };
}

/** Sets every field of a US section, most of them to a value that allows an id. */
function fillSection(/** @type {any} */ model, /** @type {string} */ name) {
  const other = (/** @type {number} */ usual) => (chance(94) ? usual : below(3));
  model.setFieldValue(name, "MspaCoveredTransaction", 1 + below(2));
  for (const [field, old] of Object.entries(model.getSection(name))) {
    const each = (/** @type {() => number} */ value) => (Array.isArray(old) ? old.map(value) : value());
    let value;
    if (field === "Version") value = name === "usnat" ? pick([1, 2]) : old;
    else if (field === "Gpc") value = chance(8);
    else if (field === "GpcSegmentIncluded") value = chance(70);
    else if (/Version|Segment|Covered/.test(field)) continue;
    else if (field.startsWith("KnownChild")) value = each(() => other(0));
    else if (/^(Sale|Sharing|Targeted|Processing).*Notice$/.test(field)) value = other(1);
    else if (/^(Sale|Sharing|Targeted).*OptOut$|ServiceProvider/.test(field)) value = other(2);
    else value = each(() => below(3));
    model.setFieldValue(name, field, value);
  }
}

function sectionAllows(/** @type {string} */ name, /** @type {any} */ fields) {
  if (name === "uspv1") return fields.OptOutSale !== "Y";
  if (["usmd", "usin", "usky", "usri"].includes(name)) return false;
  for (const use of ["Sale", "Sharing", "TargetedAdvertising"]) {
    const choice = fields[`${use}OptOut`];
    const notices = [fields[`${use}OptOutNotice`], fields[`${use}Notice`]];
    if (choice === 1 || notices.includes(2) || (choice === 2 && notices.includes(0))) return false;
  }
  const consents = [fields.KnownChildSensitiveDataConsents].flat();
  const isChild = consents.some((value, index) => (name === "usnat" && index !== 1 ? value === 1 : value !== 0));
  return !isChild && !fields.Gpc && fields.ProcessingNotice !== 2 && fields.MspaServiceProviderMode !== 1;
}

/** Goes round the sections, so that even a small count has each. */
function gppCase(/** @type {number} */ number) {
  const nameOf = (/** @type {number} */ id) => gpp.Sections.SECTION_ID_NAME_MAP.get(id);
  const main = chance(15) ? 7 : 6 + (number % 22);
  const ids = new Set([main, ...upTo(below(3)).map(() => pick([6 + below(22), Math.min(27, main + 1)]))]);
  const model = new gpp.GppModel();
  for (const id of ids) {
    if (id === 6) model.setFieldValue("uspv1", "OptOutSale", pick(["N", "N", "-", "Y"]));
    else fillSection(model, nameOf(id));
  }
  const text = model.encode();
  const decoded = new gpp.GppModel(text);
  const listed = chance(85) ? [...ids].filter((id) => id === main || chance(20)) : undefined;
  const allowed = (listed ?? [...ids]).every((id) => sectionAllows(nameOf(id), decoded.getSection(nameOf(id))));
  return { request: { regs: { gpp: text, gpp_sid: listed } }, cap: allowed, segment: allowed };
}

for (const number of upTo(count)) console.log(JSON.stringify(number % 3 === 0 ? tcfCase() : gppCase(number)));
