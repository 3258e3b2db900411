// A panel is factored in tiles of rows, after `kept_rows` rows that belong to no tile.

const MAX_COLUMNS = 32u;
const TILE_ROWS = 512u;
