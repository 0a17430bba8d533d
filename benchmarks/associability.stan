// The associability model with a fixed inverse temperature and the priors of docs/fitting.md, written as a
// careful Stan user would: non-centred, fused arithmetic, one likelihood call per trial.
data {
  int<lower=1> n_participants;
  int<lower=1> n_blocks;
  int<lower=1> n_trials;
  array[n_blocks] int participant;
  array[n_trials, n_blocks] int chose_second;
  array[n_trials] vector[n_blocks] outcome;
  array[n_trials] vector[n_blocks] large;
  real inverse_temperature;
}
parameters {
  vector[4] location;
  vector<lower=0>[4] spread;
  matrix[n_participants, 4] z;
}
model {
  vector[n_blocks] rate = inv_logit(location[1] + spread[1] * z[, 1])[participant];
  vector[n_blocks] weight = inv_logit(location[2] + spread[2] * z[, 2])[participant];
  vector[n_blocks] decay = inv_logit(location[3] + spread[3] * z[, 3])[participant];
  vector[n_blocks] extra = expm1(location[4] + spread[4] * z[, 4])[participant];
  vector[n_blocks] v1 = zeros_vector(n_blocks);
  vector[n_blocks] v2 = zeros_vector(n_blocks);
  vector[n_blocks] a1 = ones_vector(n_blocks);
  vector[n_blocks] a2 = ones_vector(n_blocks);
  for (t in 1:n_trials) {
    chose_second[t] ~ bernoulli_logit(inverse_temperature * (v2 - v1));
    for (b in 1:n_blocks) {
      real r = large[t, b] > 0 ? fma(extra[b], outcome[t, b], outcome[t, b]) : outcome[t, b];
      if (chose_second[t, b]) {
        real e = r - v2[b];
        v2[b] = fma(rate[b] * a2[b], e, v2[b]);
        a2[b] = fmax(0.05, fma(weight[b], abs(e) - a2[b], a2[b]));
        v1[b] *= decay[b];
      } else {
        real e = r - v1[b];
        v1[b] = fma(rate[b] * a1[b], e, v1[b]);
        a1[b] = fmax(0.05, fma(weight[b], abs(e) - a1[b], a1[b]));
        v2[b] *= decay[b];
      }
    }
  }
  location ~ normal(0, 1.5);
  spread ~ std_normal();
  to_vector(z) ~ std_normal();
}
