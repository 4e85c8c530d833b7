//! SHA-1, as in RFC 3174 and with its letters. Here it names a script, and defends nothing.

pub(super) fn sha1(message: &[u8]) -> [u32; 5] {
    let mut padded = message.to_vec();
    padded.push(0x80);
    padded.resize((padded.len() + 8).next_multiple_of(64) - 8, 0);
    padded.extend((message.len() as u64 * 8).to_be_bytes());

    let mut digest = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476, 0xc3d2_e1f0];
    for block in padded.chunks(64) {
        add_block(&mut digest, block);
    }
    digest
}

fn add_block(digest: &mut [u32; 5], block: &[u8]) {
    let mut words = Vec::from_iter(block.as_chunks().0.iter().copied().map(u32::from_be_bytes));
    for at in 16..80 {
        words.push((words[at - 3] ^ words[at - 8] ^ words[at - 14] ^ words[at - 16]).rotate_left(1));
    }
    let mut state = *digest;
    for (round, word) in words.into_iter().enumerate() {
        let [a, b, c, d, e] = state;
        let (mix, constant) = match round / 20 {
            0 => (b & c | !b & d, 0x5a82_7999),
            1 => (b ^ c ^ d, 0x6ed9_eba1),
            2 => (b & c | b & d | c & d, 0x8f1b_bcdc),
            _ => (b ^ c ^ d, 0xca62_c1d6),
        };
        let sum = a.rotate_left(5).wrapping_add(mix).wrapping_add(e).wrapping_add(constant).wrapping_add(word);
        state = [sum, a, b.rotate_left(30), c, d];
    }
    for (total, part) in digest.iter_mut().zip(state) {
        *total = total.wrapping_add(part);
    }
}
