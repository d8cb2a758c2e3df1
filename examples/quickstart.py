"""Play give-way in a thousand envs under the scripted expert, and count how episodes end."""

import swarp

env = swarp.make("giveway", n_envs=1000, auto_reset=True)
policy, obs = swarp.expert(env), env.reset(seed=0)
solved = finished = 0
for _ in range(env.max_steps):
    obs, reward, terminated, truncated, info = env.step(policy(obs))
    solved += info["success"].sum()
    finished += (terminated | truncated).sum()
print(f"solved {solved} of {finished} episodes")
