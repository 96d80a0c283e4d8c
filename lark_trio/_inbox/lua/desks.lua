-- A desk is a stream of pending events that one replica owns. A chat stays at one desk for as long
-- as it has any, so that replica alone keeps its order. A takeover changes only a desk's owner.
local DESKS, SIZES, CHATS = prefix .. 'desks', prefix .. 'sizes', prefix .. 'chats'
-- The owner of what no replica has had yet.
local NOBODY = 'nobody'

local function stream(desk) return prefix .. 'desk:' .. desk end

local owners = fields(call('HGETALL', DESKS))
-- What this call changes is gathered here, until `save_desks`.
local growth, saved_sizes, chats, last_seq = {}, {}, {}, nil

-- It follows the clock, so that it goes on rising after the server has lost data.
local function next_seq()
  last_seq = math.max((last_seq or call('GET', prefix .. 'seq') or 0) + 1, microseconds)
  return digits(last_seq)
end

local function set_owner(desk, replica)
  owners[desk] = replica
  call('HSET', DESKS, desk, replica)
end

local function is_home(desk, replica) return string.sub(desk, 1, #replica) == replica end

-- Where a replica gets the chats that are new to it.
local function home(replica)
  for desk, owner in pairs(owners) do
    if owner == replica and is_home(desk, replica) then return desk end
  end
  local desk = replica .. ':' .. next_seq()
  set_owner(desk, replica)
  growth[desk] = 0
  return desk
end

local function chat_of(name)
  if not chats[name] then
    local count, desk = string.match(call('HGET', CHATS, name) or '0 ', '(%d+) (.*)')
    chats[name] = {count = tonumber(count), desk = desk}
  end
  return chats[name]
end

local function desk_of_chat(name)
  return name ~= '' and chat_of(name).count > 0 and chat_of(name).desk
end

local function is_crowded(desk, size, events_limit, bytes_limit)
  local count = call('XLEN', stream(desk))
  saved_sizes[desk] = saved_sizes[desk] or call('HGET', SIZES, desk) or 0
  local bytes = saved_sizes[desk] + (growth[desk] or 0) + size
  return count > 0 and (count >= events_limit or bytes > bytes_limit)
end

-- An event that is lent lies at another desk than its chat's, for a wait there.
local function put_on_desk(e, desk, payload)
  local holder = desk_of_chat(e.chat)
  e.desk, e.seq, e.size, e.lent = desk, next_seq(), #payload, holder and holder ~= desk and '1' or ''
  call('XADD', stream(desk), e.seq .. '-0', 'key', e.key, 'payload', payload)
  growth[desk] = (growth[desk] or 0) + e.size
  if e.chat ~= '' and e.lent == '' then
    local chat = chat_of(e.chat)
    chat.count, chat.desk = chat.count + 1, desk
  end
  if owners[desk] ~= NOBODY then ring(owners[desk]) end
end

local function payload_of(e)
  return call('XRANGE', stream(e.desk), e.seq .. '-0', e.seq .. '-0')[1][2][4]
end

local function take_off_desk(e)
  call('XDEL', stream(e.desk), e.seq .. '-0')
  growth[e.desk] = (growth[e.desk] or 0) - e.size
  if e.chat ~= '' and e.lent == '' then chat_of(e.chat).count = chat_of(e.chat).count - 1 end
end

-- One at a time, so that the survivors share the work.
local function adopt_a_desk(living)
  for desk, owner in pairs(owners) do
    if not living[owner] then return set_owner(desk, me) end
  end
end

local function save_desks()
  if last_seq then call('SET', prefix .. 'seq', digits(last_seq)) end
  local changes = {}
  for name, chat in pairs(chats) do
    if chat.count > 0 then
      changes[#changes + 1] = name
      changes[#changes + 1] = chat.count .. ' ' .. chat.desk
    else
      call('HDEL', CHATS, name)
    end
  end
  for first = 1, #changes, 1000 do  -- Lua's stack is small
    call('HSET', CHATS, unpack(changes, first, math.min(first + 999, #changes)))
  end
  for desk, bytes in pairs(growth) do
    if call('XLEN', stream(desk)) > 0 then
      call('HINCRBY', SIZES, desk, digits(bytes))
    else
      call('DEL', stream(desk))
      call('HDEL', DESKS, desk)
      call('HDEL', SIZES, desk)
      owners[desk] = nil
    end
  end
  growth, saved_sizes, chats = {}, {}, {}
end
