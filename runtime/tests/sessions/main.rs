//! Sessions through the C interface, on the emulated driver.

mod fixture;
mod graphs;
mod launch_cost;

use std::thread;

use fixture::{Caller, Code, run, run_to_any_end, whole};
use polyacc_runtime::abi::{Axis, VERSION};

const WARNING: &str = "polyacc: warning";

#[test]
fn modules_and_memory_serve_many_sessions() {
    run(&[], || {
        let code = Code::new();
        (0..5).for_each(|_| code.works());
    })
    .says(1, "loaded module")
    .says(1, "allocated")
    .says(0, WARNING)
    .reports(r#""bytes_to_device": 60"#)
    .reports(r#""bytes_to_host": 60"#)
    .reports(r#""host_fallbacks": []"#)
    .reports(
        r#""name": "add", "launches": 5, "max_blocks": 3, "max_threads": 3, "milliseconds": "#,
    );
}

#[test]
fn a_declined_cubin_gives_way_to_ptx() {
    run(&[("POLYACC_EMULATOR_ARCH", "sm_86")], || {
        assert_eq!(Code::new().open().connect(), 80)
    })
    .says(1, "cuModuleLoadData failed")
    .says(1, r#"loaded module arch=80 format="PTX""#);
}

#[test]
fn an_older_card_runs_the_host_version() {
    run(&[("POLYACC_EMULATOR_ARCH", "sm_75")], || {
        Code::new().falls_back(3)
    })
    .says(1, WARNING)
    .reports("(sm_75) is older than every architecture");
}

#[test]
fn a_missing_driver_warns_once() {
    run(&[("POLYACC_DRIVER", "/nonexistent/libcuda.so.1")], || {
        (0..3).for_each(|_| Code::new().falls_back(3))
    })
    .says(
        1,
        "polyacc: warning: nest: no CUDA driver (/nonexistent/libcuda.so.1: cannot open",
    )
    .reports(r#""device": "none""#);
}

#[test]
fn a_library_that_is_no_driver_is_no_driver() {
    run(&[("POLYACC_DRIVER", "libm.so.6")], || {
        Code::new().falls_back(3)
    })
    .says(1, WARNING)
    .reports("undefined symbol: cuInit");
}

#[test]
fn a_gpu_can_be_required() {
    let run = run_to_any_end(
        &[("POLYACC_DRIVER", "none"), ("POLYACC_REQUIRE_GPU", "1")],
        || Code::new().falls_back(3),
    );
    assert_eq!(run.status, Some(1));
    run.says(1, "polyacc: error: nest: no CUDA driver");
}

#[test]
fn failed_assumptions_are_silent_and_touch_no_driver() {
    run(&[("POLYACC_REQUIRE_GPU", "1")], || {
        let array = [0; 16];
        let offloads = |boxes: &[(usize, Axis, bool)]| {
            let mut nest = Code::new().open();
            for &(start, axis, written) in boxes {
                nest.touch(&array[start], &[axis], written);
            }
            nest.close()
        };
        assert!(offloads(&[
            (0, whole(8, 1), false),
            (4, whole(8, 1), false)
        ]));
        assert!(offloads(&[(0, whole(8, 2), true), (1, whole(8, 2), true)]));
        assert!(offloads(&[(
            0,
            Axis {
                origin: -5,
                size: 0,
                extent: 1,
                stride: 0
            },
            true
        )]));
        assert!(!offloads(&[
            (0, whole(8, 1), true),
            (7, whole(8, 1), false)
        ]));
        assert!(!offloads(&[(0, whole(2, 0), true)]));
        assert!(!offloads(&[(
            0,
            Axis {
                origin: 1,
                ..whole(8, 1)
            },
            false
        )]));

        let mut nest = Code::new().open();
        nest.require(false);
        assert_eq!(
            (nest.connect(), nest.alloc(&[1], 1), nest.close()),
            (0, 0, false)
        );
    })
    .says(0, "new context")
    .says(0, WARNING)
    .reports("nest: A overlaps A, and one of them is written")
    .reports("nest: A is written and may overlap itself")
    .reports("nest: A is subscripted from 1 to 8 in dimension 0, whose size is 8")
    .reports("nest: too little work");
}

#[test]
fn sizes_past_a_limit_decline() {
    run(&[], || {
        let code = Code::new();
        for (extents, fits) in [
            ([10, 10], true),
            ([0, i64::MAX], true),
            ([10, 11], false),
            ([1 << 32, 1 << 32], false),
        ] {
            let mut nest = code.open();
            nest.alloc(&extents, 100);
            assert_eq!(nest.close(), fits);
        }
        code.falls_back(1 << 31);
        let mut array = [7];
        assert!(code.add(&mut array, 1, 0) && array == [7]);
    })
    .says(0, WARNING)
    .reports("past the limit of the card")
    .reports(r#""kernels": []"#);
}

#[test]
fn shared_memory_is_allowed_once_and_up_to_the_limit_of_the_card() {
    run(&[("POLYACC_EMULATOR_ARCH", "sm_86")], || {
        let code = Code::new();
        for (kib, fits) in [
            (64, true),
            (64, true),
            (1, true),
            (99, true),
            (100, false),
            (64, true),
        ] {
            let mut nest = code.open();
            let device = nest.alloc(&[1], 1);
            nest.launch_kernel(0, device, 1, [1, 1, kib << 10]);
            assert_eq!(nest.close(), fits);
        }
    })
    .says(2, "allowed shared memory")
    .says(1, WARNING)
    .reports("needs 102400 bytes of shared memory, and polyacc emulator (sm_86) has 101376");
}

#[test]
fn a_failed_kernel_loses_nothing() {
    run(&[], || {
        let code = Code::new();
        code.falls_back(4);
        // The context is dead from here on.
        code.falls_back(3);
    })
    .says(1, WARNING)
    .reports("CUDA_ERROR_ILLEGAL_ADDRESS");
}

/// Copies out an input of `length` elements, and then fails to copy out another.
fn fails_to_copy_out(length: i64) -> bool {
    let (mut first, mut second) = (vec![0; length as usize], [0; 2]);
    let mut nest = Code::new().open();
    let (device, too_short) = (nest.alloc(&[length], length), nest.alloc(&[1], 1));
    nest.copy_in(&first, device, &[whole(length, 1)]);
    nest.copy_in(&second, too_short, &[whole(1, 1)]);
    nest.copy_out(&mut first, device, &[whole(length, 1)]);
    nest.copy_out(&mut second, too_short, &[whole(2, 1)]);
    nest.close()
}

#[test]
fn a_failed_copy_out_falls_back_while_the_inputs_are_whole() {
    run(&[], || assert!(!fails_to_copy_out(1))).says(1, WARNING);
}

#[test]
fn after_an_input_is_overwritten_it_ends_the_process() {
    let run = run_to_any_end(&[], || _ = fails_to_copy_out(2 << 20));
    assert_eq!(run.status, Some(1));
    run.says(1, "while results were being copied back");
}

#[test]
fn the_pool_is_released_before_giving_up() {
    run(&[], || {
        let code = Code::new();
        code.works();
        let mut nest = code.open();
        nest.alloc(&[1 << 40], i64::MAX);
        assert!(!nest.close());
        code.works();
    })
    .says(
        2,
        "DEBUG polyacc_runtime: error=cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY",
    )
    .says(1, "freed bytes=12")
    .says(1, WARNING);
}

#[test]
fn the_pool_can_be_switched_off() {
    run(&[("POLYACC_POOL_MIB", "0")], || {
        (0..2).for_each(|_| Code::new().works())
    })
    .says(2, "allocated")
    .says(2, "freed");
}

#[test]
fn strided_boxes_keep_their_margins() {
    run(&[], || {
        // Rows 1 to 38 of a 40 x 50 array whose columns are contiguous, then whose rows are.
        for strides in [[1, 41], [53, 1]] {
            let rows = Axis {
                origin: 1,
                size: 38,
                extent: 40,
                stride: strides[0],
            };
            let axes = [rows, whole(50, strides[1])];
            let mut array = Vec::from_iter(0..2200);
            let mut expected = array.clone();
            for (i, j) in (1..39).flat_map(|i| (0..50).map(move |j| (i, j))) {
                expected[(i * strides[0] + j * strides[1]) as usize] += 5000;
            }
            let mut nest = Code::new().open();
            let device = nest.alloc(&[40, 50], 2000);
            nest.copy_in(&array, device, &axes);
            nest.launch(device + 4 * 50, 5000, 38, 50);
            nest.copy_out(&mut array, device, &axes);
            assert!(nest.close() && array == expected);
        }
    })
    .reports(r#""bytes_to_host": 15200"#);
}

#[test]
fn the_threads_context_is_left_as_it_was_found() {
    run(&[], || {
        let (caller, code) = (Caller::new(), Code::new());
        code.works();
        assert!(caller.current().is_null());
        for _ in 0..2 {
            let context = caller.create();
            code.works();
            code.works();
            assert_eq!(caller.current(), context);
            caller.destroy(context);
        }
        code.works();
    })
    .says(3, "new context")
    .says(3, "loaded module");
}

#[test]
fn threads_share_a_context() {
    run(&[], || {
        let code = &Code::new();
        thread::scope(|scope| {
            for amount in 0..16 {
                scope.spawn(move || {
                    let mut array = [0; 40];
                    assert!((0..20).all(|_| code.add(&mut array, amount, 40)));
                    assert_eq!(array, [20 * amount; 40]);
                });
            }
        });
    })
    .says(1, "loaded module")
    .reports(r#""launches": 320"#);
}

#[test]
fn code_from_a_later_release_runs_on_the_host() {
    run(&[], || Code::of_version(VERSION + 1).falls_back(3))
        .says(1, WARNING)
        .reports("needs version 2 of the runtime's interface");
}

#[test]
fn the_header_has_the_same_version() {
    assert!(
        include_str!("../../include/polyacc_runtime.h")
            .contains(&format!("#define POLYACC_ABI_VERSION {VERSION}\n"))
    );
}
