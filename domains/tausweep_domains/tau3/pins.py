"""The SHA-256 of each upstream file that is needed, at version 1.0.1."""

COMMIT = "a2c024725189473d2d7cea3a5cfdbcc67478e41f"

PINS = {
    "LICENSE": "e67c5aa0074dfcaefd3c3a1aedb94cb539234aecd15d5a972574e3200e6252fe",
    "data/tau2/user_simulator/simulation_guidelines.md": (
        "740a29dfa64d7bc08eea3bf7493575b914a63f744acbaf7f199ee07eddaf72d3"
    ),
    "data/tau2/user_simulator/simulation_guidelines_tools.md": (
        "cbf3d8a4d8642fd04e559862f1afef55d7dd4e6a7e727ca49e239023c599de0c"
    ),
    "data/tau2/domains/airline/db.json": (
        "1af9fea6e03ca7ca15a22bb3fcaf3e351393e3fc9070b6777947da8996f7531b"
    ),
    "data/tau2/domains/airline/policy.md": (
        "10dc0525421521208be39cee235bba84a16e2bcba9899eb93d92cd81d2f62fc4"
    ),
    "data/tau2/domains/airline/tasks.json": (
        "ccd8ba737b4cc371415af70151187788f728d6108d0916e73bb4317b40542052"
    ),
    "data/tau2/domains/airline/split_tasks.json": (
        "b22ced4d9a9850ac9aea31c53bdcb6d6009058140bd9acc7db37c1d36222ba8b"
    ),
    "data/tau2/domains/retail/db.json": (
        "413a65160adbdb5fde0ffc0015c49b6d70250b10c18128de169b597af7766765"
    ),
    "data/tau2/domains/retail/policy.md": (
        "2c9652afbce57d6e087768d37cda64d31c53d50b3e3225cfdb791bac66466467"
    ),
    "data/tau2/domains/retail/tasks.json": (
        "8e03ebce7901bd6218e7a7dc3105faa9324091a68058f7fe61c65262868812e8"
    ),
    "data/tau2/domains/retail/split_tasks.json": (
        "ed0580ec52575b63fbf76568af42490da6ee7783ecb4aa81af46961291358f20"
    ),
    "data/tau2/domains/telecom/db.toml": (
        "562d647ef9d7df8df91eafd8ee76036e707c8f9e32aaedc4a7fde06975aea2c0"
    ),
    "data/tau2/domains/telecom/user_db.toml": (
        "4886107ea0c16f8e16d74bef91cfb557de61822afe9361f5a9b241806aea2e4c"
    ),
    "data/tau2/domains/telecom/main_policy.md": (
        "95943844a0cf11fdf0e2842b483b81d9f9338aa53235712ed131db075d086ed7"
    ),
    "data/tau2/domains/telecom/tech_support_manual.md": (
        "015a3ee49ec8c199c5e1a059c922081937b92cf3a5ea74fedbc4357816f389ba"
    ),
    "data/tau2/domains/telecom/tech_support_workflow.md": (
        "64f3ccd13875d14f358b21b9af221dab09e0e7bf5690d0e4322fb91855a43a4d"
    ),
    "data/tau2/domains/telecom/tasks.json": (
        "37e562e1ae3242577407e1303b1548bc64e7ea68e37d36173e6747990ceaf8a4"
    ),
    "data/tau2/domains/telecom/split_tasks.json": (
        "605b488bb9a6acb3c7f4505240a855fdc8681d09aadb16a8f38b2efcfc5c3aec"
    ),
    "src/tau2/agent/llm_agent.py": (
        "d13412ff502859f0ef0492af0128f1b2666be32640057ba8e076d2602af084d8"
    ),
    "src/tau2/user/user_simulator.py": (
        "bfe1defe73bce25450b2be697c249d6cec2f3ba25a70e32e2452ba75a53a630c"
    ),
    "src/tau2/user/user_simulator_base.py": (
        "e6c4bae08fb7ae6fa6ee5ee29624bc35e0dd6c6fe8ffeab065592c7b51fa32f2"
    ),
    "src/tau2/orchestrator/orchestrator.py": (
        "ff6c2631a02b68a3341b1ca3d9a6122bb43ab872ee6acc960379c78015eca420"
    ),
    "src/tau2/evaluator/evaluator_nl_assertions.py": (
        "cb6b3758cdceb02a726732b4ee1af618affcc08f8ab84b44f060146b8f3ad90a"
    ),
    "src/tau2/config.py": "c007ee7507e318d640751d9a9e6cf5ea688632d37edbcfd69760bbbf5fd4f4a4",
    "src/tau2/domains/airline/tools.py": (
        "3987f21c286314cb48764f97052934ff4fd60e27a0b2e4a43423911adf8eaa26"
    ),
    "src/tau2/domains/airline/data_model.py": (
        "a8083e2f590e4b9b66a65d7cd50b7a0247e4fa33d6961aaeb02e4d92488b3cff"
    ),
    "src/tau2/domains/retail/tools.py": (
        "34f4fe9702d36f0dd4697700fbcd63d0cf5386e6eb8e7499aaa336243bad8750"
    ),
    "src/tau2/domains/telecom/tools.py": (
        "388552434d1b8225e33e7958bdb6efccfe92b49e11d1838568d9b559514e9d01"
    ),
    "src/tau2/domains/telecom/user_tools.py": (
        "03fa751eeea3734313a3f5274223d42750fd5c1a28f2624265a678f271ac309d"
    ),
    "src/tau2/domains/telecom/user_data_model.py": (
        "27be0006694e9a740dd378f42099d6d1afecbd445f7906aedcd1f800087377c2"
    ),
}
