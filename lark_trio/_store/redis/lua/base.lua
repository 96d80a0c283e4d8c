-- One app's inbox. These parts are joined into one script, with main.lua last.
-- Each call is atomic, and safe to repeat.
-- KEYS[1] is the format's key. Every other key shares its prefix, and so its hash tag.
-- ARGV[1] is the request as JSON. Bytes come after it, and the JSON has their places in ARGV.
-- The answer has the same shape.
if not redis.REDIS_VERSION_NUM then return {'{"refused": "old"}'} end

local call = redis.call
local prefix = string.sub(KEYS[1], 1, -#'format' - 1)
local request = cjson.decode(ARGV[1])
local me = request.me
local time = call('TIME')
local microseconds = time[1] * 1e6 + time[2]
local milliseconds = math.floor(microseconds / 1000)
-- The operations, the bytes of the answer, and whether the server is past its maxmemory.
local ops, blobs, is_full = {}, {}, false

-- Lua would write a large number with an exponent, and lose digits.
local function digits(number) return string.format('%.0f', number) end

local function fields(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

-- Puts bytes in the answer, and gives their place.
local function blob(bytes)
  blobs[#blobs + 1] = bytes
  return #blobs
end

local function event(key) return prefix .. 'event:' .. key end
local function journal(key) return prefix .. 'journal:' .. key end

-- Each event and each item of a log has one. It follows the clock, so that it goes on rising after
-- the server has lost data.
local last_seq
local function next_seq()
  last_seq = math.max((last_seq or call('GET', prefix .. 'seq') or 0) + 1, microseconds)
  return digits(last_seq)
end
