//! Corrupted inputs for parsers. The library's unit tests include this file too.

/// Seeded corruptions of `samples`: `BIDLOOP_FUZZ_ROUNDS` of them, or a quick few thousand.
pub fn mutations<S: AsRef<[u8]>>(samples: &[S]) -> impl Iterator<Item = Vec<u8>> {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("BIDLOOP_FUZZ_SEED", 1));
    (0..setting("BIDLOOP_FUZZ_ROUNDS", 3000)).map(move |_| {
        let mut bytes = samples[random.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..random.usize(1..=4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..8));
            let other = samples[random.usize(..samples.len())].as_ref();
            let replacement = match random.u8(..7) {
                0 => Vec::new(),
                1 => (start..end).map(|_| random.u8(..)).collect(),
                2 => bytes[start..end].repeat(1 << random.u8(..12)),
                3 => other[random.usize(..=other.len())..].to_vec(),
                4 => random
                    .choice(["-1", "18446744073709551616", "4294967295", "1e999", "\r\n", "%", "é"])
                    .unwrap()
                    .into(),
                5 => vec![random.choice([0, 0x7f, 0xff]).unwrap(); end - start],
                _ => {
                    bytes.truncate(end);
                    continue;
                }
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    })
}
