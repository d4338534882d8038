// The functions of z on which x and y are regressed.
//
// What the regression misses of both x and y counts as information between them. So the basis
// starts with splines and products of z's columns, and grows by whichever other functions they
// need.
#pragma once

#include "information/cpu/conditional/covariates.hpp"

namespace ib::mi::automatic {

// The functions for the trends of these columns, beside a constant for each class of z.
Dense basis_for(const Sample& sample, const Covariates& z, Block targets);

// Fewer functions, for slow series: z's normal scores and, if they are few, their squares. Each
// function of a slow z explains much of any slow series by chance, so the residuals from many would
// be less slow than the truth, and their shifts would give too narrow a null.
Dense quadratic_basis(const Covariates& z);

}  // namespace ib::mi::automatic
