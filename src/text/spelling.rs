//! Guesses which word a mistyped one was meant to be.

/// No more of a typed word than this is compared.
const MAX_CHARACTERS: usize = 60;

/// The word that `typed` was most likely meant to be.
pub fn closest<'w>(typed: &str, words: &[&'w str]) -> Option<&'w str> {
    let typed: String = typed.trim().chars().take(MAX_CHARACTERS).collect();
    let typed = typed.to_lowercase();
    let scored = words.iter().map(|&word| (edit_distance(typed.as_bytes(), word.as_bytes()), word));
    let is_near = |&(distance, word): &(usize, &str)| {
        let is_part = typed.len().min(word.len()) >= 3 && (typed.contains(word) || word.contains(&typed));
        let shared_start = typed.bytes().zip(word.bytes()).take_while(|(typed, meant)| typed == meant).count();
        distance <= (word.len() + 1) / 3 || is_part || shared_start >= word.len().min(5)
    };
    scored.filter(is_near).min_by_key(|(distance, _)| *distance).map(|(_, word)| word)
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
pub fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let mut cost: Vec<Vec<usize>> = (0..=a.len()).map(|i| (i..=i + b.len()).collect()).collect();
    for i in 1..=a.len() {
        for j in 1..=b.len() {
            let replaced = cost[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
            cost[i][j] = replaced.min(cost[i - 1][j] + 1).min(cost[i][j - 1] + 1);
            if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
                cost[i][j] = cost[i][j].min(cost[i - 2][j - 2] + 1);
            }
        }
    }
    cost[a.len()][b.len()]
}
