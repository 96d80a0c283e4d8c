-- A partition is a set of unfinished events with one owner. A chat stays in one partition for as
-- long as it has any, pending or waiting. A takeover changes only a partition's owner.
local OWNERS, ROLES, CHATS = prefix .. 'owners', prefix .. 'roles', prefix .. 'chats'
local COUNTS, SIZES = prefix .. 'counts', prefix .. 'sizes'
-- The owner of what no replica has had yet.
local NOBODY = 'nobody'

-- Its pending events, by seq.
local function queue(partition) return prefix .. 'queue:' .. partition end

local owners = fields(call('HGETALL', OWNERS))
-- What this call changes is gathered here, until `save_partitions`.
local counts, sizes, chats = {}, {}, {}

local function add_to(tally, partition, amount) tally[partition] = (tally[partition] or 0) + amount end

local function set_owner(partition, replica)
  owners[partition] = replica
  call('HSET', OWNERS, partition, replica)
end

local function is_home(partition, replica) return string.sub(partition, 1, #replica) == replica end

-- Where a replica gets what is new to it.
local function home(replica, role)
  for partition, owner in pairs(owners) do
    if owner == replica and is_home(partition, replica) then return partition end
  end
  local partition = replica .. ':' .. next_seq()
  role = role or living[replica] and living[replica].role or ''
  set_owner(partition, replica)
  add_to(counts, partition, 0)
  if role ~= '' then call('HSET', ROLES, partition, role) end
  return partition
end

local function chat_of(name)
  if not chats[name] then
    local count, partition = string.match(call('HGET', CHATS, name) or '0 ', '(%d+) (.*)')
    chats[name] = {count = tonumber(count), partition = partition}
  end
  return chats[name]
end

local function partition_of_chat(name)
  return name ~= '' and chat_of(name).count > 0 and chat_of(name).partition
end

local function is_crowded(partition, size, events_limit, bytes_limit)
  local count = call('ZCARD', queue(partition))
  local bytes = (call('HGET', SIZES, partition) or 0) + (sizes[partition] or 0) + size
  return count > 0 and (count >= events_limit or bytes > bytes_limit)
end

local function enqueue(e)
  if call('ZADD', queue(e.partition), e.seq, e.key) == 1 then add_to(sizes, e.partition, e.size) end
end

local function dequeue(e)
  if call('ZREM', queue(e.partition), e.key) == 1 then add_to(sizes, e.partition, -e.size) end
end

-- An event holds its chat in its partition, unless the chat is in another or is not the bot's.
local function join_partition(e, partition)
  local holder = partition_of_chat(e.chat)
  local is_home_of_chat = holder == partition or not holder and call('HEXISTS', ROLES, partition) == 0
  e.partition, e.holds = partition, e.chat ~= '' and is_home_of_chat and '1' or ''
  if e.holds ~= '' then
    local chat = chat_of(e.chat)
    chat.count, chat.partition = chat.count + 1, partition
  end
  add_to(counts, partition, 1)
  enqueue(e)
  if living[owners[partition]] then ring(owners[partition]) end
end

local function leave_partition(e)
  dequeue(e)
  add_to(counts, e.partition, -1)
  if e.holds ~= '' then chat_of(e.chat).count = chat_of(e.chat).count - 1 end
end

-- As `Profile.covers`.
local function covers(role)
  for kind in string.gmatch(role, '[^\n]+') do
    if not request.types[kind] then return false end
  end
  return role ~= '' or request.profile.role == ''
end

-- Of those with pending events it takes one at a time, so that the survivors share the work.
local function adopt_partitions()
  local has_work = false
  for partition, owner in pairs(owners) do
    if not living[owner] and covers(call('HGET', ROLES, partition) or '') then
      local is_work = call('EXISTS', queue(partition)) == 1
      if not (is_work and has_work) then set_owner(partition, me) end
      has_work = has_work or is_work
    end
  end
end

local function save_partitions()
  for name, chat in pairs(chats) do
    if chat.count > 0 then
      call('HSET', CHATS, name, chat.count .. ' ' .. chat.partition)
    else
      call('HDEL', CHATS, name)
    end
  end
  for partition, bytes in pairs(sizes) do call('HINCRBY', SIZES, partition, digits(bytes)) end
  for partition, change in pairs(counts) do
    if call('HINCRBY', COUNTS, partition, digits(change + 0)) <= 0 then
      for _, hash in ipairs({OWNERS, ROLES, COUNTS, SIZES}) do call('HDEL', hash, partition) end
      owners[partition] = nil
    end
  end
  counts, sizes, chats = {}, {}, {}
end
