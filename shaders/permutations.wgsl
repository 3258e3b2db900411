// One step along many orderings of the concepts at once.
//
// Every concept keeps the one direction that it alone would add to the coalition so far: its part
// outside the span of the other members. Step 0 starts from the empty coalition, and each later step
// admits the next concept of the ordering. `total` sums a concept's gains over the steps.
//
// Buffers:  `game` is [concept][axis], followed by each axis's variance. `directions` is
//           [ordering][axis][concept]. The others are [ordering][concept]. None is padded.
// Dispatch: blocks of 64 concepts × orderings.

struct Params {
    concept_count: u32,
    rank: u32,
    step: u32,
    // Gains count for coalitions of these sizes.
    first_size: u32,
    end_size: u32,
    // The squared tolerance.
    min_squared_norm: f32,
}

struct Player {
    // The squared length of its direction, or 0 once the others span the concept.
    square: f32,
    gain: f32,
    is_member: u32,
    total: f32,
}

@group(0) @binding(0) var<storage, read> game: array<f32>;
@group(0) @binding(1) var<storage, read> orders: array<u32>;
@group(0) @binding(2) var<storage, read_write> directions: array<f32>;
@group(0) @binding(3) var<storage, read_write> players: array<Player>;

var<private> ordering: u32;

fn slot(axis: u32, player: u32) -> u32 {
    return (ordering * params.rank + axis) * params.concept_count + player;
}

// Adds `factor` times the pivot's direction to a player's, or starts it in step 0, and measures it.
fn update(player: u32, factor: f32, pivot: u32) {
    var sums = vec2f();
    for (var axis = 0u; axis < params.rank; axis++) {
        var value: f32;
        if params.step == 0u {
            value = game[player * params.rank + axis];
        } else {
            value = directions[slot(axis, player)] + factor * directions[slot(axis, pivot)];
        }
        directions[slot(axis, player)] = value;
        sums += value * value * vec2f(1.0, game[params.concept_count * params.rank + axis]);
    }
    let index = ordering * params.concept_count + player;
    players[index].square = select(0.0, sums.x, sums.x > params.min_squared_norm);
    players[index].gain = select(0.0, sums.y / max(sums.x, params.min_squared_norm), sums.x > params.min_squared_norm);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let player = id.x;
    ordering = id.y;
    if player >= params.concept_count {
        return;
    }
    let index = ordering * params.concept_count + player;
    if params.step == 0u {
        update(player, 0.0, player);
        players[index].is_member = 0u;
        players[index].total = select(0.0, players[index].gain, params.first_size == 0u && params.end_size > 0u);
        return;
    }
    let pivot = orders[ordering * params.concept_count + params.step - 1u];
    if player == pivot {
        players[index].is_member = 1u;
        return;
    }
    if players[index].square == 0.0 {
        return;
    }

    let is_member = players[index].is_member != 0u;
    var overlap = 0.0;
    for (var axis = 0u; axis < params.rank; axis++) {
        overlap += directions[slot(axis, player)] * select(directions[slot(axis, pivot)], game[pivot * params.rank + axis], is_member);
    }
    let pivot_square = players[ordering * params.concept_count + pivot].square;
    if pivot_square > 0.0 {
        update(player, -overlap / pivot_square, pivot);
    } else if is_member && overlap * overlap > params.min_squared_norm * players[index].square {
        // The new member adds nothing, but it can replace this member.
        players[index].square = 0.0;
        players[index].gain = 0.0;
    }
    let size = params.step - u32(is_member);
    if params.first_size <= size && size < params.end_size {
        players[index].total += players[index].gain;
    }
}
