//! Copies of matrices between the host and the device.

use faer::{Mat, MatRef};

use super::runtime::Region;
use super::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, View};
use crate::{Error, Result};

impl Gpu {
    /// A column of 32-bit words, for a kernel that defines its own layout.
    pub(super) fn upload_words<T: bytemuck::Pod>(&self, values: &[T]) -> GpuMatrix {
        self.write_matrix([size_of_val(values) / 4, 1], bytemuck::cast_slice(values))
    }

    pub(super) fn upload_converted<T: Copy>(&self, matrix: MatRef<'_, T>, convert: impl Fn(T) -> f32) -> GpuMatrix {
        let stride = matrix.nrows().next_multiple_of(4);
        let mut values = vec![0.0; stride * matrix.ncols()];
        for (target, column) in values.chunks_exact_mut(stride.max(1)).zip(matrix.col_iter()) {
            match column.try_as_col_major() {
                Some(column) => target.iter_mut().zip(column.as_slice()).for_each(|(to, &from)| *to = convert(from)),
                None => target.iter_mut().zip(column.iter()).for_each(|(to, &from)| *to = convert(from)),
            }
        }
        self.write_matrix(matrix.shape().into(), bytemuck::cast_slice(&values))
    }

    pub(super) fn download_converted<T>(
        &self,
        views: &[View<'_, Self>],
        convert: impl Fn(f32) -> T,
    ) -> Result<Vec<Mat<T>>> {
        let copies: Vec<_> = views.iter().map(|&view| (!view.is_contiguous()).then(|| self.duplicate(view))).collect();
        let views: Vec<_> =
            views.iter().zip(&copies).map(|(&view, copy)| copy.as_ref().map_or(view, |copy| copy.view())).collect();
        // One staging buffer takes as many views as fit in a binding.
        let (get_count, mut group_count) = (|view: &View<'_, Self>| view.matrix.stride * view.size[1], 0);
        let groups = views.chunk_by(|last, next| {
            group_count += get_count(last);
            let fits = group_count + get_count(next) <= self.max_elements() / 2;
            group_count *= usize::from(fits);
            fits
        });
        let mut matrices = Vec::new();
        for group in groups {
            let values = self.read_regions(group.iter().map(|view| view.get_region()).collect())?;
            let mut values = values.as_slice();
            matrices.extend(group.iter().map(|view| take_matrix(&mut values, view.size, &convert)));
        }
        Ok(matrices)
    }

    fn write_matrix(&self, size: [usize; 2], bytes: &[u8]) -> GpuMatrix {
        let matrix = self.allocate(size, 4);
        if let Some(binding) = &matrix.binding {
            self.lock_stream().write(&binding.buffer, bytes);
        }
        matrix
    }

    /// `None` stands for a failed allocation. Other threads of the job keep recording while this one waits.
    fn read_regions(&self, regions: Option<Vec<Region<'_>>>) -> Result<Vec<f32>> {
        self.lock_stream().check_failure()?;
        let pending = self.lock_stream().start_read(&regions.ok_or(Error::GpuMemory)?);
        pending.and_then(|pending| pending.wait()).inspect_err(|error| self.lock_stream().set_failure(error.clone()))
    }
}

/// Removes a padded column-major matrix from the front of `values`.
pub(super) fn take_matrix<T>(
    values: &mut &[f32],
    [row_count, column_count]: [usize; 2],
    convert: impl Fn(f32) -> T,
) -> Mat<T> {
    let (stride, taken) = (row_count.next_multiple_of(4), *values);
    *values = &values[stride * column_count..];
    Mat::from_fn(row_count, column_count, |row, column| convert(taken[column * stride + row]))
}
