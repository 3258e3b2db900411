//! Float32 vector arithmetic for the widest instructions that the processor has.

use pulp::Simd;

/// Evaluates `$body` with `$simd` bound to the best instruction set, chosen at run time.
/// Everything that the body calls must be inlined to be compiled for that set.
macro_rules! vectorized {
    (|$simd:pat_param| $body:expr) => {
        match pulp::Arch::new() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => vectorized!(@with simd, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => vectorized!(@with simd, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon(simd) => vectorized!(@with simd, $simd, $body),
            _ => vectorized!(@with pulp::Scalar::new(), $simd, $body),
        }
    };
    (@with $token:expr, $simd:pat_param, $body:expr) => {{
        let token = $token;
        pulp::Simd::vectorize(
            token,
            $crate::backend::cpu::vector::once(
                #[inline(always)]
                || {
                    let $simd = token;
                    $body
                },
            ),
        )
    }};
}
pub(crate) use vectorized;

/// Makes a closure `FnOnce` and no more. Any other kind is called through a shim that is not inlined.
#[inline(always)]
pub(crate) fn once<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    work
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let ((left, left_tail), (right, right_tail)) = (S::as_simd_f32s(left), S::as_simd_f32s(right));
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    // Independent sums hide the latency of each multiply-add.
    let mut sums = [simd.splat_f32s(0.0); 4];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..4 {
            sums[lane] = simd.mul_add_e_f32s(left[lane], right[lane], sums[lane]);
        }
    }
    let mut sum = simd.add_f32s(simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3]));
    for (&left, &right) in left_rest.iter().zip(right_rest) {
        sum = simd.mul_add_e_f32s(left, right, sum);
    }
    let mut sum = simd.reduce_sum_f32s(sum);
    for (left, right) in left_tail.iter().zip(right_tail) {
        sum += left * right;
    }
    sum
}

/// Adds `factor * source` to `target`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, target: &mut [f32], factor: f32, source: &[f32]) {
    let ((target, target_tail), (source, source_tail)) = (S::as_mut_simd_f32s(target), S::as_simd_f32s(source));
    let factors = simd.splat_f32s(factor);
    for (target, &source) in target.iter_mut().zip(source) {
        *target = simd.mul_add_e_f32s(factors, source, *target);
    }
    for (target, source) in target_tail.iter_mut().zip(source_tail) {
        *target += factor * source;
    }
}

/// Below this squared length a column's tail counts as zero: float32 squares would soon underflow.
const NEGLIGIBLE_TAIL: f32 = 1e-30;

/// Turns `column` into the vector v, starting with 1, for which I - τ v vᵀ zeroes all of the column
/// but its first entry. Returns τ and that entry.
#[inline(always)]
pub(crate) fn reflection<S: Simd>(simd: S, column: &mut [f32]) -> (f32, f32) {
    let head = std::mem::replace(&mut column[0], 1.0);
    let tail = &mut column[1..];
    let tail_square = dot(simd, tail, tail);
    if tail_square < NEGLIGIBLE_TAIL {
        tail.fill(0.0);
        return (0.0, head);
    }
    let diagonal = -(head * head + tail_square).sqrt().copysign(head);
    let scale = 1.0 / (head - diagonal);
    for value in tail {
        *value *= scale;
    }
    ((diagonal - head) / diagonal, diagonal)
}
