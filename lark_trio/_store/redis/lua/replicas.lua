-- Who is alive, what each one can do, and the notes between them.
local REPLICAS, ROUNDS, PROFILES = prefix .. 'replicas', prefix .. 'rounds', prefix .. 'profiles'
local NOTE_LIFE, DISMISSAL_LIFE = 5000, 7 * 24 * 3600

local function nudges(replica) return prefix .. 'nudges:' .. replica end
local function cancelled(replica) return prefix .. 'cancelled:' .. replica end
local function notes(replica) return prefix .. 'notes:' .. replica end
local function bell(replica) return prefix .. 'bell:' .. replica end
local function dismissal(replica) return prefix .. 'dismissed:' .. replica end

-- The profiles of the living, once the caller has renewed its lease.
local living = {}

-- Tell a replica that a commit would bring it news.
local rung = {[me] = true}
local function ring(replica)
  if not rung[replica] then
    rung[replica] = true
    call('XADD', bell(replica), 'MAXLEN', 1, '*', 'news', '')
    call('PEXPIRE', bell(replica), NOTE_LIFE)
  end
end

local function remove(replica)
  call('ZREM', REPLICAS, replica)
  call('HDEL', ROUNDS, replica)
  call('HDEL', PROFILES, replica)
  call('UNLINK', nudges(replica), cancelled(replica), notes(replica), bell(replica))
end

-- Leases run by a clock that nearly stands still while nobody calls. So after an outage of the
-- server, the living have time to renew theirs.
local function renew_lease()
  local clock = prefix .. 'clock'
  local last, now = unpack(call('HMGET', clock, 'last', 'now'))
  local longest_step = math.max(request.lease / 3, request.lease - 7000)
  now = (now or 0) + math.max(0, math.min(milliseconds - (last or 0), longest_step))
  call('HSET', clock, 'last', digits(milliseconds), 'now', digits(now))
  call('ZADD', REPLICAS, digits(now + request.lease), me)
  call('HSET', PROFILES, me, cjson.encode(request.profile))
  for _, replica in ipairs(call('ZRANGE', REPLICAS, '-inf', '(' .. digits(now), 'BYSCORE')) do
    remove(replica)
    call('SET', dismissal(replica), 1, 'EX', DISMISSAL_LIFE)
  end
  for replica, profile in pairs(fields(call('HGETALL', PROFILES))) do
    living[replica] = cjson.decode(profile)
  end
end

-- A replica of the bot, other than the caller, that takes new work and has none of these versions.
local function other_bot(versions)
  for replica, its in pairs(living) do
    if replica ~= me and its.role == '' and not its.stopping and
        not string.find(versions, its.version, 1, true) then
      return replica
    end
  end
end

local function post(replica, key, word, result)
  if living[replica] then
    call('RPUSH', notes(replica), me, key, word, result)
    call('PEXPIRE', notes(replica), NOTE_LIFE)
    ring(replica)
  end
end

local function take_notes()
  local list, found = call('LRANGE', notes(me), 0, -1), {}
  for i = 1, #list, 4 do found[#found + 1] = {list[i], list[i + 1], list[i + 2], blob(list[i + 3])} end
  if #list > 0 then call('DEL', notes(me)) end
  return found
end

function ops.leave()
  remove(me)
  for _, replica in ipairs(call('ZRANGE', REPLICAS, 0, -1)) do ring(replica) end
  return {}
end
