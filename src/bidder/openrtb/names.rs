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
    let (rows, _) = COUNTRIES.as_bytes().as_chunks::<6>();
    let number = |a: u8, b: u8, c: u8| u32::from_be_bytes([0, a, b, c].map(|letter| letter.to_ascii_uppercase()));
    let row = match *code.trim_ascii().as_bytes() {
        [b'U' | b'u', b'K' | b'k'] => return Some("GBR"),
        [a, b] => rows.iter().position(|row| row[3..5] == [a.to_ascii_uppercase(), b.to_ascii_uppercase()])?,
        [a, b, c] => {
            rows.binary_search_by_key(&number(a, b, c), |row| u32::from_be_bytes([0, row[0], row[1], row[2]])).ok()?
        }
        _ => return None,
    };
    Some(&COUNTRIES[row * 6..][..3])
}

/// The host in a domain or a URL, in the case it came in.
#[inline]
pub fn host(text: &str) -> Option<&str> {
    // Block lists run to thousands of entries, nearly all of them bare hosts, which this tells without a branch a byte.
    let has_url_syntax = text.bytes().fold(false, |found, byte| found | URL_SYNTAX[usize::from(byte)]);
    let host = if has_url_syntax || text.starts_with('.') || text.ends_with('.') { host_in_url(text)? } else { text };
    (!host.is_empty()).then_some(host)
}

const URL_SYNTAX: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, 0..=b' ' | b'/' | b':' | b'?' | b'#' | b'@' | b'*' | 0x80..);
        byte += 1;
    }
    table
};

fn host_in_url(url: &str) -> Option<&str> {
    let url = url.trim();
    let rest =
        url.split_once("//").filter(|(scheme, _)| !scheme.contains(['/', '?', '.'])).map_or(url, |(_, rest)| rest);
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?.split(':').next()?;
    Some(host.trim_matches(['*', '.']))
}

/// The advertiser that a domain or a URL names: its host, without `www.`.
pub fn advertiser(text: &str) -> Option<&str> {
    host(text).map(without_www)
}

#[inline]
pub fn without_www(host: &str) -> &str {
    match host.split_at_checked(4) {
        Some((www, rest)) if www.eq_ignore_ascii_case("www.") && rest.contains('.') => rest,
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
