// Where a matrix lies in its buffer, counted in values.
struct View {
    offset: u32,
    row_stride: u32,
    column_stride: u32,
    slice_stride: u32,
}

fn get_address(view: View, row: u32, column: u32) -> u32 {
    return view.offset + row * view.row_stride + column * view.column_stride;
}
