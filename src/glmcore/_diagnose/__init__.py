"""Why a loop stops short of a maximum: dependent columns, separation, and the shape of the likelihood."""
