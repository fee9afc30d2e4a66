#include "env/dma.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_dma_domain *domains[WEFT_DMA_DOMAINS_MAX];
static struct weft_list regions = WEFT_LIST_INIT(regions);

static void map(struct weft_dma_domain *domain, struct weft_region *region)
{
	struct weft_dma_mapping *mapping = &region->mappings[domain->slot];

	mapping->status = domain->map(domain, region, mapping);
}

static void unmap(struct weft_dma_domain *domain, struct weft_region *region)
{
	struct weft_dma_mapping *mapping = &region->mappings[domain->slot];

	if (mapping->status == 0)
		domain->unmap(domain, region, mapping);
	*mapping = (struct weft_dma_mapping){ 0 };
}

int weft_dma_domain_add(struct weft_dma_domain *domain)
{
	pthread_mutex_lock(&mutex);
	for (domain->slot = 0; domain->slot < WEFT_DMA_DOMAINS_MAX && domains[domain->slot];)
		domain->slot++;
	if (domain->slot < WEFT_DMA_DOMAINS_MAX) {
		domains[domain->slot] = domain;
		weft_list_for_each(region, &regions, struct weft_region, link)
			map(domain, region);
	}
	pthread_mutex_unlock(&mutex);
	return domain->slot < WEFT_DMA_DOMAINS_MAX ? 0 : -ENOSPC;
}

void weft_dma_domain_remove(struct weft_dma_domain *domain)
{
	pthread_mutex_lock(&mutex);
	weft_list_for_each(region, &regions, struct weft_region, link)
		unmap(domain, region);
	domains[domain->slot] = NULL;
	pthread_mutex_unlock(&mutex);
}

static void for_each_domain(void (*apply)(struct weft_dma_domain *, struct weft_region *),
			    struct weft_region *region)
{
	for (unsigned slot = 0; slot < WEFT_DMA_DOMAINS_MAX; slot++) {
		if (domains[slot])
			apply(domains[slot], region);
	}
}

void weft_dma_region_add(struct weft_region *region)
{
	pthread_mutex_lock(&mutex);
	weft_list_append(&regions, &region->link);
	for_each_domain(map, region);
	pthread_mutex_unlock(&mutex);
}

void weft_dma_region_remove(struct weft_region *region)
{
	pthread_mutex_lock(&mutex);
	for_each_domain(unmap, region);
	weft_list_remove(&region->link);
	pthread_mutex_unlock(&mutex);
}
