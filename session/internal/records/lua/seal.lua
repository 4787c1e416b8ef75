-- The last step of a Login: makes the freeze of the old session final.
-- Keys and ARGV[1…3] are those of record.lua.
-- ARGV[4]  the successor's ID, as freeze.lua gave it
-- Reply    {'sealed'}, or {'lapsed'} if the freeze has, or the session has ended meanwhile

local successor = ARGV[4]

local record = read_record()
if not record or not record.stage or record.stage == 'ended' then return {'lapsed'} end
if record.successor.id ~= successor or record.thaw <= now() then return {'lapsed'} end
if record.stage == 'frozen' then retire(record, 'sealed') end
return {'sealed'}
