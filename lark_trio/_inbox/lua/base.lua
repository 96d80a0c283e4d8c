-- One app's inbox. These parts are joined into one script, with ../redis.lua last.
-- Each call is atomic, and safe to repeat.
-- KEYS[1] is the format's key. Every other key shares its prefix, and so its hash tag.
-- ARGV[1] is the request as JSON, and the rest are its payloads. The answer has the same shape.
if not redis.REDIS_VERSION_NUM then return {'{"refused": "old"}'} end

local call = redis.call
local prefix = string.sub(KEYS[1], 1, -#'format' - 1)
local request = cjson.decode(ARGV[1])
local me = request.me
local time = call('TIME')
local seconds, microseconds = time[1], time[1] * 1e6 + time[2]
local milliseconds = math.floor(microseconds / 1000)
-- The operations, the payloads of the answer, and whether the server is past its maxmemory.
local ops, blobs, is_full = {}, {}, false

-- Lua would write a large number with an exponent, and lose digits.
local function digits(number) return string.format('%.0f', number) end

local function fields(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

local function event(key) return prefix .. 'event:' .. key end
