//! What compiled code would do, written out, and a way to run it in a process of its own.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block is one call of the C interface, with live arguments"
)]

use std::ffi::{CStr, CString, c_void};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::{env, fs, ptr, thread};

use polyacc_runtime::abi::*;

const IS_CHILD: &str = "POLYACC_TEST_CHILD";

/// Each kernel's name, and how it makes an element `%r5` anew from its amount `%r0`.
const KERNELS: [(&CStr, &str); 3] = [
    (c"add", "add.s32 %r5, %r5, %r0"),
    (c"flip", "xor.b32 %r5, %r5, %r0"),
    (c"shared_bytes", "mov.u32 %r5, %dynamic_smem_size"),
];

/// Each kernel updates `array[thread + block * threads]`.
static PTX: LazyLock<CString> = LazyLock::new(|| {
    let kernels = KERNELS.map(|(name, update)| {
        format!(
            ".visible .entry {}(.param .u64 array, .param .u32 amount) {{
               .reg .b32 %r<6>;
               .reg .b64 %rd<3>;
               ld.param.u64 %rd0, [array];
               ld.param.u32 %r0, [amount];
               mov.u32 %r1, %ctaid.x;
               mov.u32 %r2, %ntid.x;
               mov.u32 %r3, %tid.x;
               mad.lo.s32 %r4, %r1, %r2, %r3;
               mul.wide.s32 %rd1, %r4, 4;
               add.s64 %rd2, %rd0, %rd1;
               ld.global.u32 %r5, [%rd2];
               {update};
               st.global.u32 [%rd2], %r5;
               ret;
             }}\n",
            name.to_string_lossy()
        )
    });
    let header = ".version 8.0\n.target sm_80\n.address_size 64\n";
    CString::new(header.to_owned() + &kernels.concat()).unwrap()
});

/// The start of a 64-bit ELF file for NVIDIA's machine, which the emulator declines.
static CUBIN: [u8; 64] = {
    let mut header = [0; 64];
    (
        header[0], header[1], header[2], header[3], header[4], header[18],
    ) = (0x7f, b'E', b'L', b'F', 2, 190);
    header
};

#[derive(Clone, Copy)]
pub struct Code(&'static Program);

// SAFETY: the descriptor is immutable but for its atomic id.
unsafe impl Sync for Code {}

impl Code {
    pub fn new() -> Self {
        Self::of_version(VERSION)
    }

    pub fn of_version(abi_version: i64) -> Self {
        let image = Image {
            arch: 80,
            cubin: CUBIN.as_ptr().cast(),
            ptx: PTX.as_ptr(),
        };
        Self(Box::leak(Box::new(Program {
            abi_version,
            id: AtomicU64::new(0),
            image_count: 1,
            images: Box::leak(Box::new(image)),
            kernel_count: KERNELS.len() as i64,
            kernel_names: Box::leak(Box::new(KERNELS.map(|(name, _)| name.as_ptr()))).as_ptr(),
        })))
    }

    pub fn open(&self) -> Nest {
        Nest(unsafe { polyacc_open(self.0, c"nest".as_ptr(), None, 0) })
    }

    /// Adds `amount` to `array` on the device, with `blocks` blocks of one thread.
    pub fn add(&self, array: &mut [i32], amount: i32, blocks: i64) -> bool {
        let axes = [whole(array.len() as i64, 1)];
        let mut nest = self.open();
        nest.touch(array.as_ptr(), &axes, true);
        let device = nest.alloc(&[array.len() as i64], i32::MAX.into());
        nest.copy_in(array, device, &axes);
        nest.launch(device, amount, blocks, 1);
        nest.copy_out(array, device, &axes);
        nest.close()
    }

    /// Checks that a small nest runs on the device.
    pub fn works(&self) {
        let mut array = [1, 2, 3];
        assert!(self.add(&mut array, 10, 3));
        assert_eq!(array, [11, 12, 13]);
    }

    /// Checks that a small nest is left to the host, with its array untouched.
    pub fn falls_back(&self, blocks: i64) {
        let mut array = [1, 2, 3];
        assert!(!self.add(&mut array, 10, blocks));
        assert_eq!(array, [1, 2, 3]);
    }
}

pub fn whole(size: i64, stride: i64) -> Axis {
    Axis {
        origin: 0,
        size,
        extent: size,
        stride,
    }
}

/// A session on arrays of `i32`.
pub struct Nest(Box<Session>);

impl Nest {
    pub fn require(&mut self, condition: bool) {
        unsafe { polyacc_require(&mut self.0, condition.into(), c"too little work".as_ptr()) }
    }

    pub fn touch(&mut self, host: *const i32, axes: &[Axis], written: bool) {
        let rank = axes.len() as i64;
        unsafe {
            polyacc_touch(
                &mut self.0,
                c"A".as_ptr(),
                host.cast(),
                4,
                rank,
                axes.as_ptr(),
                written.into(),
            )
        }
    }

    pub fn connect(&mut self) -> i32 {
        polyacc_connect(&mut self.0)
    }

    pub fn alloc(&mut self, extents: &[i64], limit: i64) -> u64 {
        unsafe {
            polyacc_alloc(
                &mut self.0,
                4,
                extents.len() as i64,
                extents.as_ptr(),
                limit,
            )
        }
    }

    pub fn copy_in(&mut self, host: &[i32], device: u64, axes: &[Axis]) {
        unsafe {
            polyacc_copy_in(
                &mut self.0,
                host.as_ptr().cast(),
                device,
                4,
                axes.len() as i64,
                axes.as_ptr(),
            )
        }
    }

    pub fn launch(&mut self, device: u64, amount: i32, blocks: i64, threads: i64) {
        self.launch_kernel(0, device, amount, [blocks, threads, 0]);
    }

    /// `shape` is the blocks, the threads and the bytes of shared memory.
    pub fn launch_kernel(&mut self, kernel: i64, device: u64, amount: i32, shape: [i64; 3]) {
        self.launch_words(kernel, &[device, amount as u64], shape);
    }

    pub fn launch_words(&mut self, kernel: i64, words: &[u64], shape: [i64; 3]) {
        let ([blocks, threads, shared_bytes], count) = (shape, words.len() as i64);
        unsafe {
            polyacc_launch(
                &mut self.0,
                kernel,
                blocks,
                threads,
                shared_bytes,
                count,
                words.as_ptr(),
            )
        }
    }

    pub fn copy_out(&mut self, host: &mut [i32], device: u64, axes: &[Axis]) {
        unsafe {
            polyacc_copy_out(
                &mut self.0,
                host.as_mut_ptr().cast(),
                device,
                4,
                axes.len() as i64,
                axes.as_ptr(),
            )
        }
    }

    pub fn close(self) -> bool {
        polyacc_close(self.0) != 0
    }
}

/// The driver, as a caller with contexts of its own uses it.
pub struct Caller(libloading::Library);

impl Caller {
    pub fn new() -> Self {
        let caller = Self(unsafe { libloading::Library::new(emulator()) }.unwrap());
        assert_eq!(
            unsafe { caller.entry::<unsafe extern "C" fn(u32) -> i32>("cuInit")(0) },
            0
        );
        caller
    }

    pub fn current(&self) -> *mut c_void {
        let mut context = ptr::null_mut();
        assert_eq!(
            unsafe {
                self.entry::<unsafe extern "C" fn(&mut *mut c_void) -> i32>("cuCtxGetCurrent")(
                    &mut context,
                )
            },
            0
        );
        context
    }

    pub fn create(&self) -> *mut c_void {
        let mut context = ptr::null_mut();
        assert_eq!(
            unsafe {
                self.entry::<unsafe extern "C" fn(&mut *mut c_void, u32, i32) -> i32>(
                    "cuCtxCreate_v2",
                )(&mut context, 0, 0)
            },
            0
        );
        context
    }

    pub fn destroy(&self, context: *mut c_void) {
        assert_eq!(
            unsafe {
                self.entry::<unsafe extern "C" fn(*mut c_void) -> i32>("cuCtxDestroy_v2")(context)
            },
            0
        );
    }

    fn entry<T: Copy>(&self, name: &str) -> T {
        *unsafe { self.0.get(name.as_bytes()) }.unwrap()
    }
}

/// Cargo builds the emulator, a dependency of the tests, beside their executable.
fn emulator() -> PathBuf {
    env::current_exe()
        .unwrap()
        .with_file_name("libpolyacc_emulator.so")
}

/// A value for `LD_PRELOAD`: the emulator, but with `calls` doing nothing and returning `status`.
pub fn stand_in(calls: &[&str], status: i32) -> String {
    let test = thread::current().name().unwrap().replace(':', "_");
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}.c"));
    let library = source.with_extension("so");
    if env::var_os(IS_CHILD).is_none() {
        let define = |call| format!("int {call}(void) {{ return {status}; }}\n");
        fs::write(&source, String::from_iter(calls.iter().map(define))).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", "-o"])
            .args([&library, &source]);
        assert!(cc.status().unwrap().success());
    }
    format!("{}:{}", library.display(), emulator().display())
}

/// What a process left behind.
pub struct Run {
    pub status: Option<i32>,
    pub stderr: String,
    pub report: String,
}

impl Run {
    /// Checks how many lines of stderr contain `text`.
    #[track_caller]
    pub fn says(&self, times: usize, text: &str) -> &Self {
        assert_eq!(
            self.stderr
                .lines()
                .filter(|line| line.contains(text))
                .count(),
            times,
            "`{text}` in:\n{}",
            self.stderr
        );
        self
    }

    /// The sum of a count over the report's kernels.
    pub fn total(&self, field: &str) -> u64 {
        let key = format!("\"{field}\": ");
        let values = self.report.split(&key).skip(1);
        values
            .map(|rest| rest[..rest.find(',').unwrap()].parse::<u64>().unwrap())
            .sum()
    }

    #[track_caller]
    pub fn reports(&self, text: &str) -> &Self {
        assert!(
            self.report.contains(text),
            "no `{text}` in:\n{}",
            self.report
        );
        self
    }
}

/// Like [`run_to_any_end`], but `body` must succeed.
#[track_caller]
pub fn run(variables: &[(&str, &str)], body: impl FnOnce()) -> Run {
    let run = run_to_any_end(variables, body);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run
}

/// Runs `body` in a new process, since the runtime has one driver and reads its settings once.
/// The process runs the calling test again, so a test calls this once, and first.
pub fn run_to_any_end(variables: &[(&str, &str)], body: impl FnOnce()) -> Run {
    if env::var_os(IS_CHILD).is_some() {
        body();
        process::exit(0);
    }
    let test = thread::current().name().unwrap().to_owned();
    let report = env::temp_dir().join(format!("polyacc-{}-{test}.json", process::id()));
    let output = Command::new(env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture"])
        .env_clear()
        .envs([(IS_CHILD, "1"), ("POLYACC_LOG", "debug")])
        .envs([("POLYACC_DRIVER", &emulator()), ("POLYACC_REPORT", &report)])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let run = Run {
        status: output.status.code(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        report: fs::read_to_string(&report).unwrap_or_default(),
    };
    let _ = fs::remove_file(report);
    run
}
