//! Calls functions that the build script compiled. Rust checks their element types and ranks.

use polyacc_call::{CallError, View, ViewMut};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

const POINTS: usize = 300;
const WIDTH: usize = 128;

fn main() -> Result<(), CallError> {
    let (points, basis) = (vec![0.5; POINTS * WIDTH], vec![2.0; WIDTH * WIDTH]);
    let mut projected = vec![0.0; POINTS * WIDTH];

    let a = View::new(&points, [POINTS, WIDTH])?;
    let b = View::new(&basis, [WIDTH, WIDTH])?;
    let c = ViewMut::new(&mut projected, [POINTS, WIDTH])?;
    // SAFETY: `a` and `c` have the same number of rows. The call itself checks the static sizes.
    unsafe { kernels::project(a, b, c) }?;

    // SAFETY: the function takes its bound from the array.
    let (sum, count) = unsafe { kernels::total(projected.as_slice()) }?;
    assert_eq!(
        (sum, count),
        ((POINTS * WIDTH * WIDTH) as f32, POINTS * WIDTH)
    );
    println!("{count} elements sum to {sum}");
    Ok(())
}
