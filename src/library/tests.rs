//! The crate as a Rust program uses it. Calls this small run on the host; `cargo xtask examples`
//! runs the same interface on the emulator.

use std::sync::{Arc, LazyLock, Mutex};

use polyacc_call::ndarray::{Array2, array, s};
use polyacc_call::{Argument, CallError, F16, Output, View, ViewMut};

use crate::{Compiler, Error, Library, Product, Source, Stage, Step, passes};

const FUNCTIONS: &str = r#"
!rows = memref<?x3xf32>
!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
func.func private @inner(%from: !any, %to: !rows) {
  linalg.copy ins(%from : !any) outs(%to : !rows)
  return
}
func.func @copy(%from: !any, %to: !rows) {
  call @inner(%from, %to) : (!any, !rows) -> ()
  return
}
func.func @second(%x: memref<?xi32, strided<[1], offset: 5>>) -> i32 {
  %v = affine.load %x[1] : memref<?xi32, strided<[1], offset: 5>>
  return %v : i32
}
func.func @scalars(%a: i1, %b: i8, %c: f16, %d: index) -> (index, f16, i8, i1) {
  return %d, %c, %b, %a : index, f16, i8, i1
}
memref.global constant @table : memref<2xi64> = dense<[7, 8]>
func.func @arrays(%x: memref<2xi64>) -> (memref<2xi64>, memref<2xi64>, memref<2xi64>, memref<2xi64>) {
  %table = memref.get_global @table : memref<2xi64>
  %new = memref.alloc() : memref<2xi64>
  linalg.add ins(%x, %table : memref<2xi64>, memref<2xi64>) outs(%new : memref<2xi64>)
  return %x, %table, %new, %new : memref<2xi64>, memref<2xi64>, memref<2xi64>, memref<2xi64>
}
func.func @squares(%x: tensor<3xf64>) -> tensor<3xf64> {
  %y = arith.mulf %x, %x : tensor<3xf64>
  return %y : tensor<3xf64>
}
func.func @"odd \"name\""() { return }
func.func @wide(%x: i128) { return }
"#;

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    Compiler::default()
        .load(&Source::new("f.mlir", FUNCTIONS))
        .unwrap()
});

fn call<const N: usize>(name: &str, arguments: [Argument; N]) -> Result<Vec<Output>, CallError> {
    // SAFETY: each test passes arrays that the function stays within.
    unsafe { LIBRARY.function(name).unwrap().call(arguments) }
}

fn fill(name: &str) -> Source {
    let text = format!(
        "func.func @{name}(%x: memref<64xf32>, %v: f32) {{
           affine.for %i = 0 to 64 {{ affine.store %v, %x[%i] : memref<64xf32> }}
           return
         }}"
    );
    Source::new("fill.mlir", text)
}

#[test]
fn views_keep_their_strides_and_offsets() {
    let from = array![[1.0_f32, 2.0], [3.0, 4.0], [5.0, 6.0]];
    let mut to = Array2::<f32>::zeros((2, 3));
    call(
        "copy",
        [from.t().slice(s![.., ..;-1]).into(), to.view_mut().into()],
    )
    .unwrap();
    assert_eq!(to, array![[5.0, 3.0, 1.0], [6.0, 4.0, 2.0]]);
    let second = call("second", [[10, 20, 30].as_slice().into()]).unwrap();
    assert_eq!(second[0].scalar(), Ok(20));
}

#[test]
fn the_readmes_call_sums_a_slice() -> Result<(), Box<dyn std::error::Error>> {
    let sum = Compiler::default()
        .load(&Source::from_file("examples/sum.mlir")?)?
        .function("sum")?;
    let x = vec![0.5_f64; 1 << 22];
    // SAFETY: the loop's bound is the slice's length.
    let results = unsafe { sum.call([x.len().into(), x.as_slice().into()]) }?;
    assert_eq!(results[0].scalar::<f64>()?, 2097152.0);
    Ok(())
}

#[test]
fn results_come_back_with_their_types() {
    let back = call(
        "scalars",
        [
            true.into(),
            (-3_i8).into(),
            F16(0x3c00).into(),
            9_usize.into(),
        ],
    )
    .unwrap();
    assert_eq!(
        (back[0].scalar(), back[1].scalar()),
        (Ok(9_usize), Ok(F16(0x3c00)))
    );
    assert_eq!((back[2].scalar(), back[3].scalar()), (Ok(-3_i8), Ok(true)));
    assert!(back[0].scalar::<f64>().is_err() && back[0].array::<usize>().is_err());

    // An argument, a constant and one allocation twice: freeing any but the last, once, would crash.
    let arrays = call("arrays", [[1_i64, 2].as_mut_slice().into()]).unwrap();
    let elements = Vec::from_iter(
        arrays
            .iter()
            .map(|output| output.array::<i64>().unwrap().elements),
    );
    assert_eq!(elements, [[1, 2], [7, 8], [8, 10], [8, 10]]);

    let squares = call("squares", [[1.0, 2.0, 3.0].as_mut_slice().into()]).unwrap();
    let squares = squares[0].array::<f64>().unwrap();
    assert_eq!(
        (squares.shape, squares.elements),
        (vec![3], vec![1.0, 4.0, 9.0])
    );
}

#[test]
fn an_argument_that_does_not_suit_is_refused() {
    let from = [1.0_f32; 6];
    let refusal = |to: Argument| {
        let error = call("copy", [View::new(&from, [2, 3]).unwrap().into(), to]).unwrap_err();
        let start = "argument 1 of 'copy' is memref<?x3xf32>, but was given ";
        error.to_string().strip_prefix(start).unwrap().to_owned()
    };
    let mut to = Array2::<f32>::zeros((3, 2));
    assert_eq!(refusal(1.0_f32.into()), "a scalar of type f32");
    assert_eq!(
        refusal(to.view_mut().into()),
        "an array of f32 with the shape [3, 2]"
    );
    assert_eq!(
        refusal([0.0_f32; 6].as_mut_slice().into()),
        "an array of f32 with the shape [6]"
    );
    assert_eq!(
        refusal(ViewMut::new(&mut [0.0_f64; 6], [2, 3]).unwrap().into()),
        "an array of f64 with the shape [2, 3]"
    );
    assert_eq!(
        refusal(to.view_mut().reversed_axes().into()),
        "an array with the strides [1, 2], not [3, 1]"
    );
    assert!(refusal(View::new(&from, [2, 3]).unwrap().into()).starts_with("a read-only array"));
    assert_eq!(to.sum(), 0.0);
    assert!(matches!(
        call("copy", []),
        Err(CallError::Count { expected: 2, .. })
    ));
    assert!(View::new(&from[..0], [1 << 32, 1 << 32]).is_err());
}

#[test]
fn functions_are_found_by_any_name_and_missing_ones_are_errors() {
    assert!(call("odd \"name\"", []).unwrap().is_empty());
    for name in ["inner", "wide", "absent"] {
        assert!(matches!(
            LIBRARY.function(name),
            Err(Error::NoFunction { .. })
        ));
    }
    let declared =
        "func.func private @elsewhere()\nfunc.func @f() { call @elsewhere() : () -> () return }";
    let error = Compiler::default()
        .load(&Source::new("f.mlir", declared))
        .unwrap_err();
    assert!(error.to_string().contains("undefined symbol: elsewhere"));
}

#[test]
fn one_compiler_serves_several_threads() {
    let compiler = Compiler::default();
    let ptx = |name| compiler.compile(&fill(name), Product::Ptx).unwrap();
    let names = ["a", "b", "c", "d"];
    let together = std::thread::scope(|scope| {
        (names.map(|name| scope.spawn(move || ptx(name)))).map(|thread| thread.join().unwrap())
    });
    assert!(together == names.map(ptx) && together[0] != together[1]);
}

/// lld has global state, and LLVM's way of writing a file would take over Ctrl-C.
#[test]
fn threads_link_at_once_and_no_signal_handler_is_set() {
    let compiler = Compiler::default();
    let link = || {
        compiler
            .compile(&fill("a"), Product::SharedLibrary)
            .unwrap()
    };
    let together = std::thread::scope(|scope| {
        ([(); 4].map(|()| scope.spawn(link))).map(|thread| thread.join().unwrap())
    });
    assert!(together.iter().all(|library| *library == together[0]));

    const SIGINT: u32 = 2;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
    let caught = u64::from_str_radix(caught.unwrap().trim(), 16).unwrap();
    assert_eq!(caught >> (SIGINT - 1) & 1, 0);
}

#[test]
fn a_module_compiles_like_its_text_and_keeps_its_locations() {
    let context = melior::Context::new();
    passes::load_dialects(&context);
    let copy = |text: &str| {
        Source::from_module(
            "module",
            &melior::ir::Module::parse(&context, text).unwrap(),
        )
        .unwrap()
    };
    let ptx = |source: &Source| Compiler::default().compile(source, Product::Ptx).unwrap();
    let source = fill("f");
    assert!(ptx(&copy(str::from_utf8(&source.bytes).unwrap())) == ptx(&source));

    context.set_allow_unregistered_dialects(true);
    let foreign = copy(r#"func.func @f() { "other.op"() : () -> () loc("model.py":7:3) return }"#);
    let error = Compiler::default()
        .compile(&foreign, Product::Object)
        .unwrap_err();
    assert!(error.to_string().contains("model.py:7:3"), "{error}");
}

#[test]
fn a_watcher_hears_every_step_and_a_panic_is_an_error() {
    let steps = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&steps);
    let compiler = Compiler::default().on_step(move |step| heard.lock().unwrap().push(step));
    compiler.compile(&fill("f"), Product::Object).unwrap();
    let passes = Vec::from_iter(Stage::all().map(Step::Pass));
    assert_eq!(
        *steps.lock().unwrap(),
        [&[Step::Parsing], &*passes, &[Step::HostCode]].concat()
    );

    let panics = Compiler::default().on_step(|_| panic!("a fault"));
    assert!(matches!(
        panics.compile(&fill("f"), Product::Ptx),
        Err(Error::Internal(_))
    ));
}

#[test]
fn a_failure_is_an_err_and_the_next_call_works() {
    let text = "func.func @mark(%at: memref<64xi32>, %marks: memref<2x64xi32>) {
        affine.for %i = 0 to 64 {
          affine.for %j = 0 to 2 {
            %number = affine.load %at[%i] : memref<64xi32>
            %column = arith.index_cast %number : i32 to index
            memref.store %number, %marks[%j, %column] : memref<2x64xi32>
          }
        }
        return
      }";
    let mut options = crate::Options::default();
    (options.target, options.min_compute) = (crate::Target::Cpu, 0);
    let library = Compiler::new(options).load(&Source::new("mark.mlir", text));
    let mark = library.unwrap().function("mark").unwrap();
    let mut marks = Array2::<i32>::zeros((2, 64));
    // SAFETY: these loops check their subscripts.
    let mut call =
        |at: i32| unsafe { mark.call([[at; 64].as_slice().into(), marks.view_mut().into()]) };
    let error = call(64).unwrap_err();
    assert!(
        matches!(&error, CallError::Failed { message, .. } if message.contains("mark.mlir:")),
        "{error}"
    );
    call(63).unwrap();
    assert_eq!(marks.sum(), 2 * 63);
}

#[test]
fn a_failed_assertion_is_an_error_that_ends_with_its_text() {
    let text = r#"func.func @boxed(%holds: i1) -> memref<i1> {
        %box = memref.alloc() : memref<i1>
        cf.assert %holds, "it is false"
        memref.store %holds, %box[] : memref<i1>
        return %box : memref<i1>
      }"#;
    let library = Compiler::default().load(&Source::new("boxed.mlir", text));
    let boxed = library.unwrap().function("boxed").unwrap();
    // SAFETY: it takes no array.
    let call = |holds: bool| unsafe { boxed.call([holds.into()]) };
    let error = call(false).unwrap_err().to_string();
    assert!(error.ends_with("boxed.mlir:3:9: it is false"), "{error}");
    assert_eq!(call(true).unwrap().len(), 1);
}
