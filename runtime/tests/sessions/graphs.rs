//! Sequences of launches, which become graphs when they repeat.

use crate::WARNING;
use crate::fixture::{Code, run, stand_in, whole};

const RECORDED: &str = "recorded a graph";

/// Launches `steps` kernels in turn on two arrays, and checks a result that depends on their order.
fn sequence(code: Code, steps: i32, seed: i32) {
    let axes = [whole(3, 1)];
    let mut arrays = [[1, 2, 3], [4, 5, 6]];
    let mut expected = arrays;
    let mut nest = code.open();
    let devices = arrays.each_ref().map(|array| {
        let device = nest.alloc(&[3], 3);
        nest.copy_in(array, device, &axes);
        device
    });
    for step in 0..steps {
        let (which, amount) = (step as usize % 2, seed + step % 5);
        let is_xor = step % 3 == 0;
        nest.launch_kernel(is_xor.into(), devices[which], amount, [3, 1, 0]);
        expected[which] = expected[which].map(|x| if is_xor { x ^ amount } else { x + amount });
    }
    for (array, device) in arrays.iter_mut().zip(devices) {
        nest.copy_out(array, device, &axes);
    }
    assert!(nest.close());
    assert_eq!(arrays, expected);
}

#[test]
fn a_repeated_call_is_recorded_once_and_every_launch_is_counted() {
    let run = run(&[], || {
        let code = Code::new();
        // Spare blocks of the same size must not change the addresses from call to call.
        let mut nest = code.open();
        (0..5).for_each(|_| _ = nest.alloc(&[3], 3));
        assert!(nest.close());
        (0..4).for_each(|_| sequence(code, 30, 1));
    });
    run.says(1, "recorded a graph launches=30")
        .says(1, RECORDED);
    assert_eq!(
        [run.total("launches"), run.total("graph_launches")],
        [120, 90]
    );
}

#[test]
fn a_loop_is_recorded_within_one_call() {
    let run = run(&[], || sequence(Code::new(), 1000, 1));
    run.says(1, "recorded a graph launches=240")
        .says(1, RECORDED);
    assert_eq!(
        [run.total("launches"), run.total("graph_launches")],
        [1000, 720]
    );
}

#[test]
fn other_arguments_and_short_sequences_are_launched_plainly() {
    let run = run(&[], || {
        let code = Code::new();
        (0..3).for_each(|_| sequence(code, 30, 1));
        (2..5).for_each(|seed| sequence(code, 30, seed));
        (0..3).for_each(|_| sequence(code, 15, 1));
    });
    assert_eq!(run.says(1, RECORDED).total("graph_launches"), 60);
}

#[test]
fn graphs_can_be_switched_off() {
    let run = run(&[("POLYACC_GRAPHS", "0")], || {
        sequence(Code::new(), 1000, 1)
    });
    assert_eq!(
        [run.total("launches"), run.total("graph_launches")],
        [1000, 0]
    );
}

#[test]
fn a_graph_keeps_the_shared_memory_of_its_launches() {
    run(&[], || {
        let (code, axes) = (Code::new(), [whole(1, 1)]);
        for kib in [64, 64, 64, 100, 100, 64] {
            let (mut nest, mut bytes) = (code.open(), [0]);
            let device = nest.alloc(&[1], 1);
            (0..20).for_each(|_| nest.launch_kernel(2, device, 0, [1, 1, kib << 10]));
            nest.copy_out(&mut bytes, device, &axes);
            assert!(nest.close());
            assert_eq!(i64::from(bytes[0]), kib << 10);
        }
    })
    .says(2, RECORDED);
}

#[test]
fn old_graphs_give_way_to_new_ones_and_to_memory() {
    run(&[], || {
        let code = Code::new();
        (0..70 * 3).for_each(|call| sequence(code, 16, call / 3));
        let mut nest = code.open();
        nest.alloc(&[1 << 40], i64::MAX);
        assert!(!nest.close());
    })
    .says(70, RECORDED)
    .says(70, "destroyed a graph");
}

#[test]
fn threads_record_side_by_side() {
    let run = run(&[], || {
        let code = Code::new();
        std::thread::scope(|scope| {
            for seed in 0..8 {
                let code = &code;
                scope.spawn(move || sequence(*code, 720, seed));
            }
        });
    });
    assert_eq!(run.says(8, RECORDED).total("launches"), 8 * 720);
}

#[test]
fn a_kernel_that_fails_in_a_graph_loses_nothing() {
    run(&[], || {
        let (mut nest, mut array, axes) = (Code::new().open(), [7], [whole(1, 1)]);
        let device = nest.alloc(&[1], 1);
        (0..480).for_each(|_| nest.launch(device + 4, 1, 1, 1));
        nest.copy_out(&mut array, device, &axes);
        assert!(!nest.close() && array == [7]);
    })
    .says(1, RECORDED)
    .reports("CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[track_caller]
fn survives_the_failure_of(call: &str) {
    const OUT_OF_MEMORY: i32 = 2;
    let preload = stand_in(&[call], OUT_OF_MEMORY);
    let variables = [("POLYACC_DRIVER", ""), ("LD_PRELOAD", &*preload)];
    let run = run(&variables, || sequence(Code::new(), 1000, 1));
    run.says(1, "no more graphs").says(0, WARNING);
    assert_eq!(
        [run.total("launches"), run.total("graph_launches")],
        [1000, 0]
    );
}

#[test]
fn launches_are_plain_if_a_node_cannot_be_added() {
    survives_the_failure_of("cuGraphAddKernelNode");
}

#[test]
fn launches_are_plain_if_a_graph_cannot_be_instantiated() {
    survives_the_failure_of("cuGraphInstantiateWithFlags");
}

#[test]
fn launches_are_plain_if_a_graph_cannot_be_launched() {
    survives_the_failure_of("cuGraphLaunch");
}
