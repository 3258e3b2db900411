//! NumPy arrays as rows, without a copy.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::engine::in_live_pool;
use crate::data::{Layout, Storage};
use crate::files::Input;
use crate::{Array, Element, SharedRows};

/// The memory of an array, which stays alive with it.
struct Borrowed {
    _owner: Py<PyUntypedArray>,
    address: usize,
    length: usize,
}

impl Storage for Borrowed {
    fn bytes(&self) -> &[u8] {
        // SAFETY: these bytes run from the array's first value to its last, and `_owner` keeps them allocated.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.length) }
    }
}

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Matrix(pub SharedRows<'static>);

#[pymethods]
impl Matrix {
    /// NumPy has no bfloat16, so that comes as 16-bit integers.
    #[new]
    fn new(array: Bound<'_, PyUntypedArray>, name: &str) -> PyResult<Self> {
        let (kind, unreadable) =
            (array.dtype(), || PyTypeError::new_err("expected a float matrix with forward strides"));
        let element = match (kind.kind(), kind.itemsize()) {
            (b'i', 2) => Element::Bf16,
            (b'f', 2) => Element::F16,
            (b'f', 4) => Element::F32,
            (b'f', 8) => Element::F64,
            _ => return Err(unreadable()),
        };
        let (&[rows, columns], &[row_stride @ (0..), column_stride @ (0..)]) = (array.shape(), array.strides()) else {
            return Err(unreadable());
        };
        let (shape, strides) = ([rows, columns], [row_stride as usize, column_stride as usize]);
        let layout =
            Layout { element, swap_bytes: kind.is_native_byteorder() == Some(false), offset: 0, shape, strides };
        if shape.contains(&0) {
            let layout = Layout { strides: [0; 2], ..layout };
            return Ok(Self(Arc::new(Array::strided(name, Arc::new(Vec::<u64>::new()), layout))));
        }
        // SAFETY: the pointer is that of a live array object.
        let address =
            unsafe { (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.expose_provenance();
        let length = (rows - 1) * strides[0] + (columns - 1) * strides[1] + element.size();
        Ok(Self(Arc::new(Array::strided(name, Arc::new(Borrowed { _owner: array.unbind(), address, length }), layout))))
    }

    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(py.detach(|| in_live_pool(|| Input::new(path).rows()))?))
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.count(), self.0.width())
    }
}
