//! One spelling for each thing that requests and campaign files spell in several ways.

/// ISO 3166-1, and Kosovo: three letters, two letters and a space for each country, in order.
const COUNTRIES: &str = "\
    ABWAW AFGAF AGOAO AIAAI ALAAX ALBAL ANDAD AREAE ARGAR ARMAM ASMAS ATAAQ ATFTF ATGAG AUSAU AUTAT AZEAZ BDIBI BELBE \
    BENBJ BESBQ BFABF BGDBD BGRBG BHRBH BHSBS BIHBA BLMBL BLRBY BLZBZ BMUBM BOLBO BRABR BRBBB BRNBN BTNBT BVTBV BWABW \
    CAFCF CANCA CCKCC CHECH CHLCL CHNCN CIVCI CMRCM CODCD COGCG COKCK COLCO COMKM CPVCV CRICR CUBCU CUWCW CXRCX CYMKY \
    CYPCY CZECZ DEUDE DJIDJ DMADM DNKDK DOMDO DZADZ ECUEC EGYEG ERIER ESHEH ESPES ESTEE ETHET FINFI FJIFJ FLKFK FRAFR \
    FROFO FSMFM GABGA GBRGB GEOGE GGYGG GHAGH GIBGI GINGN GLPGP GMBGM GNBGW GNQGQ GRCGR GRDGD GRLGL GTMGT GUFGF GUMGU \
    GUYGY HKGHK HMDHM HNDHN HRVHR HTIHT HUNHU IDNID IMNIM INDIN IOTIO IRLIE IRNIR IRQIQ ISLIS ISRIL ITAIT JAMJM JEYJE \
    JORJO JPNJP KAZKZ KENKE KGZKG KHMKH KIRKI KNAKN KORKR KWTKW LAOLA LBNLB LBRLR LBYLY LCALC LIELI LKALK LSOLS LTULT \
    LUXLU LVALV MACMO MAFMF MARMA MCOMC MDAMD MDGMG MDVMV MEXMX MHLMH MKDMK MLIML MLTMT MMRMM MNEME MNGMN MNPMP MOZMZ \
    MRTMR MSRMS MTQMQ MUSMU MWIMW MYSMY MYTYT NAMNA NCLNC NERNE NFKNF NGANG NICNI NIUNU NLDNL NORNO NPLNP NRUNR NZLNZ \
    OMNOM PAKPK PANPA PCNPN PERPE PHLPH PLWPW PNGPG POLPL PRIPR PRKKP PRTPT PRYPY PSEPS PYFPF QATQA REURE ROURO RUSRU \
    RWARW SAUSA SDNSD SENSN SGPSG SGSGS SHNSH SJMSJ SLBSB SLESL SLVSV SMRSM SOMSO SPMPM SRBRS SSDSS STPST SURSR SVKSK \
    SVNSI SWESE SWZSZ SXMSX SYCSC SYRSY TCATC TCDTD TGOTG THATH TJKTJ TKLTK TKMTM TLSTL TONTO TTOTT TUNTN TURTR TUVTV \
    TWNTW TZATZ UGAUG UKRUA UMIUM URYUY USAUS UZBUZ VATVA VCTVC VENVE VGBVG VIRVI VNMVN VUTVU WLFWF WSMWS XKXXK YEMYE \
    ZAFZA ZMBZM ZWEZW ";

const ROWS: &[[u8; 6]] = COUNTRIES.as_bytes().as_chunks().0;
static BY_THREE_LETTERS: CountryIndex = CountryIndex::new(0);
static BY_TWO_LETTERS: CountryIndex = CountryIndex::new(3);

/// Finds a country by the code that starts at one column of its row.
struct CountryIndex {
    column: usize,
    /// For each pair of letters, the first row whose code starts with them, or a number past the last row.
    first_rows: [u8; 32 * 32],
}

impl CountryIndex {
    const fn new(column: usize) -> Self {
        assert!(ROWS.len() < u8::MAX as usize);
        let mut first_rows = [u8::MAX; 32 * 32];
        let mut row = ROWS.len();
        while row > 0 {
            row -= 1;
            first_rows[Self::place(ROWS[row][column], ROWS[row][column + 1])] = row as u8;
        }
        Self { column, first_rows }
    }

    const fn place(first: u8, second: u8) -> usize {
        first as usize % 32 * 32 + second as usize % 32
    }

    #[inline(always)]
    fn find<const N: usize>(&self, code: [u8; N]) -> Option<&'static str> {
        // The two cases of a letter differ in one bit.
        let code = code.map(|letter| letter & !0x20);
        let mut row = usize::from(self.first_rows[Self::place(code[0], code[1])]);
        loop {
            let listed = &ROWS.get(row)?[self.column..][..N];
            if listed[..2] != code[..2] {
                return None;
            }
            if listed[2..] == code[2..] {
                return COUNTRIES.get(row * 6..row * 6 + 3);
            }
            row += 1;
        }
    }
}

/// OpenRTB's device types, from 1.
const DEVICE_TYPES: [&str; 8] =
    ["mobile", "desktop", "tv", "phone", "tablet", "connected device", "set-top box", "outdoor"];

/// A device type for a person to read: its word, or its number if it has none.
pub fn device_type(number: i64) -> String {
    let word = usize::try_from(number - 1).ok().and_then(|position| DEVICE_TYPES.get(position));
    word.map_or_else(|| number.to_string(), |word| (*word).into())
}

/// The three capitals of a country given by two or three letters, in any case.
pub fn country(code: &str) -> Option<&'static str> {
    match *code.trim_ascii().as_bytes() {
        [b'U' | b'u', b'K' | b'k'] => Some("GBR"),
        [a, b] => BY_TWO_LETTERS.find([a, b]),
        [a, b, c] => BY_THREE_LETTERS.find([a, b, c]),
        _ => None,
    }
}

/// The host in a domain or a URL, in the case it came in.
#[inline(always)]
pub fn host(text: &str) -> Option<&str> {
    if is_bare_host(text.as_bytes()) { Some(text) } else { host_in_url(text).filter(|host| !host.is_empty()) }
}

/// Whether `text` is surely a host and no more, as nearly all of a block list's thousands of entries are.
#[inline(always)]
fn is_bare_host(text: &[u8]) -> bool {
    let is_all_bare = match text.len() {
        0 => false,
        1..8 => is_bare_in_pieces::<1>(text),
        8..16 => is_bare_in_pieces::<8>(text),
        _ => is_bare_in_pieces::<16>(text),
    };
    is_all_bare && !text.starts_with(b".") && !text.ends_with(b".")
}

/// Checks `N` bytes at a time, which the compiler does at once since there is no branch among them.
#[inline(always)]
fn is_bare_in_pieces<const N: usize>(text: &[u8]) -> bool {
    let is_in_host = |byte: u8| matches!(byte, b'A'..=0x7f) | matches!(byte, b'-'..=b'9') & (byte != b'/');
    let is_bare = |piece: &[u8; N]| piece.iter().fold(true, |all, byte| all & is_in_host(*byte));
    // The last piece overlaps the one before, so that no bytes are left over.
    text.last_chunk().is_some_and(is_bare) && text.as_chunks().0.iter().all(is_bare)
}

#[inline(never)]
fn host_in_url(url: &str) -> Option<&str> {
    let url = url.trim();
    let rest =
        url.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?', '.'])).map_or(url, |(_, rest)| rest);
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?.split(':').next()?;
    Some(host.trim_matches(['*', '.']))
}

/// The advertiser that a domain or a URL names: its host, without `www.`.
#[inline(always)]
pub fn advertiser(text: &str) -> Option<&str> {
    host(text).map(without_www)
}

#[inline(always)]
pub fn without_www(host: &str) -> &str {
    match host.as_bytes() {
        [b'w' | b'W', b'w' | b'W', b'w' | b'W', b'.', rest @ ..] if rest.contains(&b'.') => &host[4..],
        _ => host,
    }
}

/// A host and each domain above it: `a.b.example`, `b.example`, `example`.
pub fn host_and_parents(host: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(host), |host| host.split_once('.').map(|(_, parent)| parent))
}

/// A category and the one above it: `IAB7-3`, `IAB7`.
pub fn category_and_parents(category: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(category), |category| category.rsplit_once('-').map(|(parent, _)| parent))
}

/// The language in a tag such as `en-US` or `pt_BR`.
pub fn language(tag: &str) -> &str {
    tag.trim().split(['-', '_']).next().unwrap_or(tag)
}

/// The family of an operating system, such as `ios` for `iPhone OS 6.1`. Unknown ones keep their name.
pub fn os(name: &str) -> &str {
    const FAMILIES: [(&str, &str); 12] = [
        ("android", "android"),
        ("ios", "ios"),
        ("iphone", "ios"),
        ("ipad", "ios"),
        ("windows", "windows"),
        ("mac", "macos"),
        ("os x", "macos"),
        ("osx", "macos"),
        ("linux", "linux"),
        ("chrome os", "chromeos"),
        ("chromeos", "chromeos"),
        ("chromium os", "chromeos"),
    ];
    let name = name.trim();
    let starts_with = |prefix: &str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    FAMILIES.iter().find(|(prefix, _)| starts_with(prefix)).map_or(name, |(_, family)| family)
}

/// The usual name of a MIME type that also goes by another.
pub fn mime(name: &str) -> &str {
    const ALIASES: [(&str, &str); 5] = [
        ("application/vnd.apple.mpegurl", "application/x-mpegurl"),
        ("image/jpg", "image/jpeg"),
        ("audio/mp3", "audio/mpeg"),
        ("application/javascript", "text/javascript"),
        ("application/x-javascript", "text/javascript"),
    ];
    let name = name.trim_ascii();
    ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, registered)| registered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_country_is_found_by_both_of_its_codes_and_no_other_code_is() {
        for row in COUNTRIES.split_whitespace() {
            let (three, two) = row.split_at(3);
            assert_eq!(country(three), Some(three));
            assert_eq!(country(&two.to_lowercase()), Some(three));
        }
        for code in ["USB", "ZZ", "ZWF", "5SA", "U3", "é", ""] {
            assert_eq!(country(code), None, "{code}");
        }
    }

    #[test]
    fn the_quick_test_for_a_bare_host_misses_no_syntax_in_any_place() {
        for length in 0..40 {
            for place in 0..=length {
                for stray in '\0'..='\u{a0}' {
                    let text = format!("{}{stray}{}", "a".repeat(place), "b".repeat(length - place));
                    assert_eq!(host(&text), host_in_url(&text).filter(|host| !host.is_empty()), "{text:?}");
                }
            }
        }
    }
}
