/* The transducer's training: its recurrent layers, and its sum over the cursor's paths. */

#include "lattice.h"
#include "lstm.h"
