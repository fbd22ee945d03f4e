-- Dumped from the run that release 0.2.1 made of: kinitro eval toy/reach metaworld/reach-v3
--     --policy expert --episodes 1 --max-steps 20 --seed 5
PRAGMA application_id = 1263424594;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE actions (
    position INTEGER PRIMARY KEY,
    actions BLOB NOT NULL          -- a JSON list, compressed with zlib
);
INSERT INTO "actions" VALUES(0,X'78018BAE564ACECF2BC9CC2BCD2F2D56B2AA56CACD2F4B55B28A36D0338DADADD51995A5426818981A1B189B9B185B98581A1A19995B5A8282361600B8518155');
INSERT INTO "actions" VALUES(1,X'7801A595CD6A9B491045DF456BC55475FDE75582994530833749481CB2087EF79CB6C74A7661689091B0449FAFEEBD75FBC3CFCBC7CF9F9E1E3F7DFFFCFDDBE5FDCFCBC3C33F4F3F1EBF3D5DDE7F78277726D3AD5519A5ABACAF7A2757FEEF3A629533BC5CB4F32A7CF1DFDFFDF5F2EFD7C72F5F1EBE7288DCC5FDF3F3F56F98120BD7B4F4CCF90393A695AA63ABC2E38DB0DFFF3F65CDACB52C449784BBDBEF6924B4AD5A00D99A434C978759DB92B2A55A37CC060B6CE9CAD4F2430EA7B7A6380F1F3D73E3587758318B0FCA451D62A2A554C62BD4F87C53CDCAC47CDABACCB2EC10E3AB2A2A4C5DDC27D69B6A160196180AD1F0D443CC2ACED6B5B27B8D79DE30966B897AAC15B1FC340312931C258345B3D46F181D95951AAACDFBA96AA476F5789BF644AFFEAD9A84359868C7273FCD9A26CEA7B2341563396FE32021012464C47C02E3CEDCD1E0EC2A75848B80C97143CD08253069FB1162D70F83066B1C34437AC761FB607A301540C6CC1D3DA8D44426DE517453F3022D0DDF0347127BDDCF7650796A33266B16730D6BBCD7A7C708C75A9D4E405E9829FCC8176525ED45971C42E9715CCCBD637CDC4CB69AA9B68E60EB555EEF9AE5ED4E44B1E1545F5A90097BD4C9A9F4AEF1665066A2A570B268FCEDAAD133593C5B7989CC61A3289B21E4867B65251502B50A2A2DD349C060BD5057D8B805370C3B23A70AAF4045F4842A438837953B6C97310B492BE4EBAC6A4D6BB3B25C0884FD344DA4A6708ABB0541A937B0B9FB9F3B28B8A589D86B86856F3142947DA2ED4EF755E97EAC72B6D6C8ED9E9619677BBDF6F9440C63D9A25CA84E87237DCFDFF274FF0B8ADD40B8');
CREATE TABLE episodes (
    position INTEGER PRIMARY KEY,  -- in plan order
    entrant TEXT NOT NULL,
    env_id TEXT NOT NULL,
    episode INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    score REAL NOT NULL,
    success INTEGER NOT NULL,
    fault TEXT,                    -- environment and platform mean "not scored"
    error TEXT,
    timesteps INTEGER NOT NULL,
    total_reward REAL NOT NULL,
    trajectory_sha256 TEXT,
    time_taken REAL NOT NULL,
    details TEXT NOT NULL          -- JSON: the rest of the result's "extra"
);
INSERT INTO "episodes" VALUES(0,'expert','toy/reach',0,7890998694990507165,1.0,1,NULL,NULL,12,-28.0834118234035,'e90a8e017ad921a1c0a9fd7a50d0cee58f22d802f32d0af793e548500b2c5f04',1.38392500002737506292e-03,'{"finished":true,"crashed":false,"version":1,"privileged":false,"metrics":{"distance":0.0},"seconds":{"load":0.00022502599995277706,"reset":0.0004449639998256316,"expert":0.00018032500020126463,"step":0.00017881700023281155}}');
INSERT INTO "episodes" VALUES(1,'expert','metaworld/reach-v3',0,1504177038657438997,0.0,0,NULL,NULL,20,6.47315227181818215757e+01,'7cd0db93aaf4357c28095766adb9f59f63f80f6165c3d6f52abc5652f4729585',1.67354339998837531311e-02,'{"finished":true,"crashed":false,"version":1,"privileged":false,"metrics":{},"seconds":{"load":0.00015383999993900943,"reset":0.008624439999948663,"expert":0.0008136369999647286,"step":0.006648498999766161}}');
CREATE TABLE failed_attempts (
    id INTEGER PRIMARY KEY,
    position INTEGER NOT NULL,
    fault TEXT NOT NULL,
    result BLOB NOT NULL           -- JSON with the actions, compressed with zlib
);
CREATE TABLE files (
    sha256 TEXT PRIMARY KEY,
    content BLOB NOT NULL
);
CREATE TABLE run (
    plan TEXT NOT NULL,            -- JSON
    seed TEXT NOT NULL,            -- decimal; secret until the operator discloses it
    seed_sha256 TEXT NOT NULL,
    kinitro_version TEXT NOT NULL,
    created TEXT NOT NULL          -- ISO 8601, UTC
);
INSERT INTO "run" VALUES('{"episodes":1,"entrants":{"expert":"expert"},"families":{"toy":{"env_ids":["toy/reach"],"options":{"privileged":false,"prompt":null,"scratch":"","goals":null},"verifiable":true,"digest":"b4c59f689f58217ca82d9dc741c777c653b7f3792a8a4d5e1f1fe0dfccf77b67","image":null,"metadata":{"name":"Toy","description":"A point on a line, for tests.","version":1,"tasks":["reach","graded","hang","segfault","bad-reset","fragile","fragile-eye","flaky","outage"],"python":">=3.11","max_timesteps":20,"deadlines":{"action":2.0,"warmup":4.0,"simulator":2.0},"replay":"exact","resources":{"cpus":1.0,"memory_mb":2048,"gpus":0},"baselines":{"expert_at_least":null,"idle_at_most":0.05,"random_at_most":0.05,"tasks":{}},"constant_channels":[],"summary_metrics":[],"public_state":[]},"machine":{"architecture":"x86_64","python":"3.11.7","libc":"glibc 2.36","packages":{"annotated-doc":"0.0.7","annotated-types":"0.9.0","anyio":"4.17.0","click":"8.5.1","fastapi":"0.170.9","h11":"0.16.0","httptools":"0.9.0","idna":"3.22","msgpack":"1.2.4","numpy":"2.4.6","opentelemetry-api":"1.46.2","orjson":"3.13.0","pydantic":"2.14.4","pydantic-core":"2.50.5","starlette":"1.11.2","typing-extensions":"4.16.0","typing-inspection":"0.4.5","uvicorn":"0.58.0","websockets":"17.4"}}},"metaworld":{"env_ids":["metaworld/reach-v3"],"options":{"privileged":false,"prompt":null,"renderer":"fast","cameras":["corner","corner2"],"image_size":[84,84],"depth":false,"randomize":false,"preset":"default"},"verifiable":true,"digest":"6b2e6e9ddf0bf8141dc4f662bff31f81fb84ffeb7c306dfb9526dbb5fb56ba4a","image":null,"metadata":{"name":"MetaWorld","description":"Fifty tabletop manipulation tasks for a Sawyer arm, on MuJoCo.","version":1,"tasks":["reach-v3","assembly-v3","basketball-v3","bin-picking-v3","box-close-v3","button-press-topdown-v3","button-press-topdown-wall-v3","button-press-v3","button-press-wall-v3","coffee-button-v3","coffee-pull-v3","coffee-push-v3","dial-turn-v3","disassemble-v3","door-close-v3","door-lock-v3","door-open-v3","door-unlock-v3","drawer-close-v3","drawer-open-v3","faucet-close-v3","faucet-open-v3","hammer-v3","hand-insert-v3","handle-press-side-v3","handle-press-v3","handle-pull-side-v3","handle-pull-v3","lever-pull-v3","peg-insert-side-v3","peg-unplug-side-v3","pick-out-of-hole-v3","pick-place-v3","pick-place-wall-v3","plate-slide-back-side-v3","plate-slide-back-v3","plate-slide-side-v3","plate-slide-v3","push-back-v3","push-v3","push-wall-v3","reach-wall-v3","shelf-place-v3","soccer-v3","stick-pull-v3","stick-push-v3","sweep-into-v3","sweep-v3","window-close-v3","window-open-v3"],"python":">=3.11,<3.14","max_timesteps":500,"deadlines":{"action":0.5,"warmup":10.0,"simulator":60.0},"replay":"exact","resources":{"cpus":1.0,"memory_mb":2048,"gpus":0},"baselines":{"expert_at_least":0.9,"idle_at_most":0.05,"random_at_most":0.25,"tasks":{"box-close-v3":{"expert_at_least":0.8}}},"constant_channels":[],"summary_metrics":[],"public_state":[]},"machine":{"architecture":"x86_64","python":"3.11.7","libc":"glibc 2.36","packages":{"absl-py":"2.5.1","annotated-doc":"0.0.7","annotated-types":"0.9.0","anyio":"4.17.0","click":"8.5.1","cloudpickle":"3.1.3","etils":"1.15.0","farama-notifications":"0.0.6","fastapi":"0.170.9","fsspec":"2026.9.0","glfw":"2.11.1","gymnasium":"1.4.0","h11":"0.16.0","httptools":"0.9.0","idna":"3.22","imageio":"2.39.0","llvmlite":"0.50.0","metaworld":"3.1.2","msgpack":"1.2.4","mujoco":"3.3.0","numba":"0.68.1","numpy":"2.4.6","opentelemetry-api":"1.46.2","orjson":"3.13.0","packaging":"26.4","pillow":"13.0.0","pydantic":"2.14.4","pydantic-core":"2.50.5","pyopengl":"4.0.0","scipy":"1.17.1","starlette":"1.11.2","typing-extensions":"4.16.0","typing-inspection":"0.4.5","uvicorn":"0.58.0","websockets":"17.4","zipp":"4.1.2"}}}},"max_steps":20,"action_timeout":null,"warmup_timeout":null,"images":true}','5','ef2d127de37b942baad06145e54b0c619a1f22327b2ebbcfbec78f5564afe39d','0.2.1','2027-01-04T16:35:23+00:00');
CREATE INDEX failed_attempts_by_position ON failed_attempts (position);
COMMIT;
