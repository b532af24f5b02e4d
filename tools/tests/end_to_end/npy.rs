//! `polyacc run` and `verify` on numbers and `.npy` files. `examples/python` checks the format against NumPy.

use std::fs;

use crate::support::{Folder, Invocation, project};

const SCALE: &str = "
!in = memref<?x3xi16, strided<[?, 2], offset: 5>>
func.func @scale(%by: i16, %in: !in, %out: memref<2x3xi16>) -> (i16, memref<2x3xi16>) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 3 {
      %v = affine.load %in[%i, %j] : !in
      %w = arith.muli %v, %by : i16
      affine.store %w, %out[%i, %j] : memref<2x3xi16>
    }
  }
  return %by, %out : i16, memref<2x3xi16>
}";

/// A file of version 1.
pub fn npy(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\0", &length[..], header.as_bytes(), data].concat()
}

fn little(values: [i16; 6]) -> Vec<u8> {
    values.map(i16::to_le_bytes).concat()
}

fn with_input(input: &[u8]) -> Folder {
    let folder = Folder::new();
    folder.write("f.mlir", SCALE);
    folder.write("in=put.npy", input);
    folder.write("zeros.npy", npy("'<i2'", "False", "(2, 3)", &[0; 12]));
    folder
}

fn run(folder: &Folder, more: &str) -> Invocation {
    folder.polyacc(&format!(
        "run f.mlir --entry scale --device emulator --min-compute 0 --report report.json \
         --arg 0=-2 --arg 1=in=put.npy --arg 2=zeros.npy {more}"
    ))
}

#[test]
fn every_way_to_save_an_array_gives_the_same_results() {
    let rows = [1, 2, 3, 4, 5, 6];
    let plain = npy("'<i2'", "False", "(2, 3)", &little(rows));
    let version_2 = [b"\x93NUMPY\x02\0", &plain[8..10], b"\0\0", &plain[10..]].concat();
    let columns = [1_i16, 4, 2, 5, 3, 6].map(i16::to_be_bytes).concat();
    for input in [
        plain,
        version_2,
        npy("\">u2\"", "True", "(2L,3L)", &columns),
    ] {
        let folder = with_input(&input);
        assert_eq!(run(&folder, "--out out").succeeds().stdout, "-2\n");
        assert_eq!(folder.report().total("launches"), 1);
        for name in ["out/arg2.npy", "out/result1.npy"] {
            let bytes = fs::read(folder.path(name)).unwrap();
            assert_eq!(bytes[128..], little(rows.map(|value| -2 * value)));
            assert!(
                folder
                    .read(name)
                    .contains("'descr': '<i2', 'fortran_order': False, 'shape': (2, 3)")
            );
        }
        assert!(
            fs::read(folder.path("out/result0.npy"))
                .unwrap()
                .ends_with(b"\n\xfe\xff")
        );
        assert!(!folder.path("out/arg1.npy").exists());
    }
}

#[test]
fn a_file_that_does_not_suit_is_named_with_the_cause() {
    let of = |descr, shape, length| npy(descr, "False", shape, &vec![0; length]);
    let many = format!("({})", "1,".repeat(65));
    #[rustfmt::skip]
    let cases = [
        (Vec::new(), "the file is empty"),
        (b"1,2,3\n".to_vec(), "it is not a .npy file"),
        (b"PK\x03\x04".to_vec(), ".npz archive"),
        (of("'<i2'", "(2, 3)", 12)[..30].to_vec(), "truncated within its header"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "longer than the limit of 65535"),
        (of("'<i2'", "(2, 3)", 11), "it is truncated"),
        (of("'<i2'", "(2, 3)", 13), "longer than one array"),
        (of("'<i2'", "(4294967296, 4294967296)", 0), "it is truncated"),
        (of("'<i2'", "(-2, -3)", 12), "its header is damaged"),
        (of("'<i2'", &"(".repeat(60_000), 12), "its header is damaged"),
        (of("'<M8[ns]'", "(2, 3)", 48), "its dtype is '<M8[ns]'"),
        (of("'<i2'", &many, 2), "limit of 64 dimensions"),
        (of("'|O'", "(2, 3)", 48), "its dtype is '|O'"),
        (of("[('a', '<i2')]", "(2, 3)", 12), "it holds records"),
        (of("'<f8'", "(2, 3)", 48), "holds float64; convert it with astype('int16')"),
        (of("'<i2'", "(3, 2)", 12), "the file has the shape [3, 2]"),
        (of("'<i2'", "(6,)", 12), "the file has the shape [6]"),
    ];
    for (input, cause) in cases {
        let folder = with_input(&input);
        run(&folder, "--out out")
            .exits(1)
            .says("cannot read in=put.npy: ")
            .says(cause);
        assert_eq!(folder.files(), ["f.mlir", "in=put.npy", "zeros.npy"]);
    }
    let folder = with_input(b"");
    let sparse = fs::File::create(folder.path("in=put.npy")).unwrap();
    sparse.set_len(17 << 30).unwrap();
    run(&folder, "--out out")
        .exits(1)
        .says("larger than the limit of 16 GiB");
}

#[test]
fn missing_and_surplus_arguments_are_named() {
    let folder = with_input(&npy("'<i2'", "False", "(2, 3)", &[0; 12]));
    run(&folder, "").exits(1).says("give `--out FOLDER`");
    run(&folder, "--out out --arg 3=1")
        .exits(2)
        .says("takes 3 arguments");
    run(&folder, "--out out --arg 0=0.5")
        .exits(2)
        .says("'0.5' is not a value of type i16");
    let lacking = folder.polyacc("run f.mlir --entry scale --device none --arg 0=1");
    lacking
        .exits(1)
        .says("f.mlir:3:1: error:")
        .says("--arg 1=FILE.npy");
}

#[test]
fn a_sparse_solver_is_verified_on_files() {
    let folder = Folder::with_input(project("test/verify/conjugate-gradients.mlir"));
    let n = 200;
    let save = |name: &str, descr: &str, count: i32, value: &dyn Fn(i32) -> Vec<u8>| {
        let data = Vec::from_iter((0..count).flat_map(value));
        folder.write(name, npy(descr, "False", &format!("({count},)"), &data));
    };
    // Each row has its diagonal, and its two neighbours on a ring.
    save("starts.npy", "'<i4'", n + 1, &|row| {
        (3 * row).to_le_bytes().into()
    });
    save("columns.npy", "'<i4'", 3 * n, &|at| {
        ((at / 3 + at % 3 + n - 1) % n).to_le_bytes().into()
    });
    save("values.npy", "'<f8'", 3 * n, &|at| {
        [-1.0_f64, 9.0, -1.0][at as usize % 3].to_le_bytes().into()
    });
    let verify = |rows: i32| {
        folder.polyacc(&format!(
            "verify input.mlir --device emulator --arg 0={rows} --arg 1=starts.npy --arg 2=columns.npy --arg 3=values.npy"
        ))
    };
    verify(n)
        .succeeds()
        .prints("cg: passed")
        .prints("files for 1, 2, 3");
    verify(n + 1)
        .exits(1)
        .prints("an access leaves the file's array for argument");
}
