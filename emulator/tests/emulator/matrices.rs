//! Matrices of small integers, whose products are exact in every float type.

/// Row-major `a` (m x k), `b` (k x n) and `c`, and `c + a * b`.
pub fn known_product(m: usize, n: usize, k: usize) -> [Vec<f64>; 4] {
    // A hash, since a pattern with a period could hide a permutation.
    let element = |at: u64| {
        let mixed = at.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) % 13) as f64 - 6.0
    };
    let matrix = |size, seed: u64| Vec::from_iter((seed << 32..).take(size).map(element));
    let (a, b, c) = (matrix(m * k, 1), matrix(k * n, 2), matrix(m * n, 3));
    let sum = |at: usize| {
        (0..k).fold(c[at], |sum, step| {
            sum + a[at / n * k + step] * b[step * n + at % n]
        })
    };
    let result = (0..m * n).map(sum).collect();
    [a, b, c, result]
}

pub fn transposed(matrix: &[f64], columns: usize) -> Vec<f64> {
    let rows = matrix.len() / columns;
    Vec::from_iter((0..matrix.len()).map(|at| matrix[at % rows * columns + at / rows]))
}

/// The bytes of small integers in a type.
pub fn encode(values: &[f64], ty: &str) -> Vec<u8> {
    let bytes = |&value: &f64| {
        let single = (value as f32).to_bits();
        let half = single >> 16 & 0x8000 | (single << 1 >> 14).saturating_sub(112 << 10);
        match ty {
            "f16" => (half as u16).to_le_bytes().to_vec(),
            "bf16" => single.to_le_bytes()[2..].to_vec(),
            "i8" | "u8" => vec![value as i32 as u8],
            "i32" => (value as i32).to_le_bytes().to_vec(),
            "f32" => single.to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        }
    };
    values.iter().flat_map(bytes).collect()
}
