/* One layer of torch's LSTM from a state of zeros. Every array is [steps][rows][features].

Each weight comes as torch keeps it for the backward pass, and transposed for the forward one. */

#pragma once

#include "tiles.h"

#define AT(array, place) (*(floats *)((array) + (place)))
#define EACH_VECTOR(row, at) EACH(row, rows) for (int64_t at = 0; at < width; at += LANES)

static inline floats squashed(floats x) { return 2 * sigmoid(2 * x) - 1; }

/* `gates` come as the biases. `states` and `cells` come as zeros, and have one more step. */
void lstm_forward(int64_t steps, int64_t rows, int64_t ins, int64_t width, const float *inputs,
                  const float *by_input, const float *by_state, float *gates, float *states,
                  float *cells) {
    const int64_t size = rows * width;
    add_times(gates, (Matrix){inputs, steps * rows, ins, ins, 1}, by_input, 4 * width);
    for (; steps--; gates += 4 * size, states += size, cells += size) {
        add_times(gates, (Matrix){states, rows, width, width, 1}, by_state, 4 * width);
        EACH_VECTOR(row, at) {
            float *own = gates + 4 * row * width + at;
            const int64_t place = row * width + at;
            floats in = AT(own, 0) = sigmoid(AT(own, 0));
            floats keep = AT(own, width) = sigmoid(AT(own, width));
            floats fresh = AT(own, 2 * width) = squashed(AT(own, 2 * width));
            floats out = AT(own, 3 * width) = sigmoid(AT(own, 3 * width));
            floats cell = AT(cells, size + place) = keep * AT(cells, place) + in * fresh;
            AT(states, size + place) = out * squashed(cell);
        }
    }
}

/* `of_states` is used up. The other slopes come as zeros; `of_cell` has one step. */
void lstm_backward(int64_t steps, int64_t rows, int64_t ins, int64_t width, const float *inputs,
                   const float *by_input, const float *by_state, const float *gates,
                   const float *states, const float *cells, float *of_states, float *of_cell,
                   float *of_gates, float *of_inputs, float *of_by_input, float *of_by_state) {
    const int64_t size = rows * width, wide = 4 * width, tokens = steps * rows;
    for (int64_t step = steps - 1; step >= 0; step--) {
        EACH_VECTOR(row, at) {
            const int64_t place = step * size + row * width + at, first = 4 * (place - at) + at;
            floats in = AT(gates, first), keep = AT(gates, first + width);
            floats fresh = AT(gates, first + 2 * width), out = AT(gates, first + 3 * width);
            floats shown = squashed(AT(cells, size + place)), slope = AT(of_states, place);
            floats cell = AT(of_cell, row * width + at) + slope * out * (1 - shown * shown);
            AT(of_gates, first) = cell * fresh * in * (1 - in);
            AT(of_gates, first + width) = cell * AT(cells, place) * keep * (1 - keep);
            AT(of_gates, first + 2 * width) = cell * in * (1 - fresh * fresh);
            AT(of_gates, first + 3 * width) = slope * shown * out * (1 - out);
            AT(of_cell, row * width + at) = cell * keep;
        }
        Matrix slopes = {of_gates + 4 * step * size, rows, wide, wide, 1};
        if (step) add_times(of_states + (step - 1) * size, slopes, by_state, width);
    }
    add_times(of_inputs, (Matrix){of_gates, tokens, wide, wide, 1}, by_input, ins);
    add_times(of_by_input, (Matrix){of_gates, wide, 1, tokens, wide}, inputs, ins);
    add_times(of_by_state, (Matrix){of_gates, wide, 1, tokens, wide}, states, width);
}
